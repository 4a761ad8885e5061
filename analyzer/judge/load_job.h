// From a set of trace files to the job that they describe.
#pragma once

#include <string>
#include <vector>

#include "analyzer/inputs/inputs.h"
#include "analyzer/model/process/job.h"

namespace cudatrace {

struct LoadedJob {
  Job job;                              // the latest run, and any trace that the user named
  std::vector<std::string> unreadable;  // why each was skipped
  size_t earlier_runs = 0;
  size_t earlier_traces = 0;
};

// Throws InputError when no input can be read. Only a bounded number of bytes stays in memory: Peer::load reads the
// other traces again.
LoadedJob load_job(const std::vector<TraceInput>& inputs);

}  // namespace cudatrace
