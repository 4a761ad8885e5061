// The sections of `cudatrace report PID`.
#pragma once

#include "analyzer/render/section.h"

namespace cudatrace {

// Where each thread is, with the threads that are at the same place folded into one item.
Section now_section(const Report& report, const Limits& limits);

// It stands in for the verdict when the process has no trace.
Section untraced_section(const ProcessNow& process);

}  // namespace cudatrace
