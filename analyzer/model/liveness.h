#pragma once

#include "analyzer/trace/entries.h"

namespace cudatrace {

// Whether that very process is alive on this machine: the same boot, pid and start.
bool still_runs(const ProcessRecord& process);

// On the clock of a process that still runs.
Time monotonic_now();

}  // namespace cudatrace
