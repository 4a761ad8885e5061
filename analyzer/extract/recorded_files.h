// The device code, sources and logs inside a trace, as files.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analyzer/trace/trace.h"

namespace cudatrace {

// Each name is unique within the trace, and safe as one part of a path. Returns a sentence for what was left out.
std::vector<std::string> visit_recorded_files(const Trace& trace,
                                              const std::function<void(const std::string& name, Bytes)>& visit);

}  // namespace cudatrace
