// A folder that is used again holds several runs. Only one of them is the job to report.
#pragma once

#include <vector>

#include "analyzer/model/process/job.h"

namespace cudatrace {

// For each process, the number of its run; the latest run is 0. Processes are of one run when they share its ID,
// overlap in time, or are the different ranks of one world that started together.
std::vector<size_t> number_runs(const std::vector<Peer>& peers);

}  // namespace cudatrace
