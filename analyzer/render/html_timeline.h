#pragma once

#include <string>

#include "analyzer/report/timeline.h"

namespace cudatrace {

// A chart with a lane for each stream, and a table of the launches next to the blamed one. Empty without launches.
std::string timeline_figure(const Timeline& timeline);

}  // namespace cudatrace
