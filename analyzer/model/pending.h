// The kernels that may still have been on the GPU at some time.
#pragma once

#include <vector>

#include "analyzer/model/process.h"

namespace cudatrace {

struct PendingKernel {
  const Call* launch = nullptr;        // the driver's; launch_of decodes it
  const Call* graph_launch = nullptr;  // what ran it, when it is in a graph
};

struct PendingWork {
  // Oldest first. The kernels of a graph that ran many times are listed once, at its last launch.
  std::vector<PendingKernel> kernels;
  std::vector<const Call*> opaque_graphs;  // launches of graphs whose kernels are not in the trace
  const Call* last_wait = nullptr;         // the latest successful call that showed some work to be done
  bool complete = true;                    // false: overwritten calls may have launched, or waited for, others
};

// Launched before `time` in that context, and not shown to have ended by a later synchronization of the context,
// their stream, an event or a stream behind them, or by --sync. Context 0 stands for all.
PendingWork pending_work(const Process& process, Time time, uint64_t context);

}  // namespace cudatrace
