#pragma once

#include "analyzer/render/section.h"

namespace cudatrace {

// "ended with KeyError: 'learning_rate'", "exited with status 3".
std::string ending_phrase(const EndingSummary& ending);

// For a report that has an ending which no finding explains.
Section ending_section(const Report& report, const Limits& limits);

}  // namespace cudatrace
