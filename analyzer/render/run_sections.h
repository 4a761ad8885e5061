// The sections about the run itself. A job's processes are grouped by what they share, so size adds no lines.
#pragma once

#include "analyzer/render/section.h"

namespace cudatrace {

Section processes_section(const Report& report, const Limits& limits);

// Has no items unless a call or a kernel was under way.
Section in_progress_section(const Report& report, const Limits& limits);

Section system_section(const Report& report, const Limits& limits);

}  // namespace cudatrace
