#pragma once

#include <optional>

#include "analyzer/trace/trace.h"

namespace cudatrace {

// The host fact by which a bundle says that the process was alive when it was made.
inline constexpr std::string_view kStillRunningFact = "still_running";

// When the process was known to be alive, on its own clock: now, when it was bundled, or when a stale trace was copied.
// Nothing once it has ended.
std::optional<Time> seen_running(const Trace& trace);

}  // namespace cudatrace
