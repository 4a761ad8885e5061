// The kernels and copies that may still have been on the GPU at some time.
#pragma once

#include <vector>

#include "analyzer/model/process/process.h"

namespace cudatrace {

class Progress;

struct PendingKernel {
  const Call* launch = nullptr;        // the driver's; launch_of decodes it
  const Call* graph_launch = nullptr;  // what ran it, when it is in a graph

  // The call that sent it to the GPU.
  const Call& sender() const { return graph_launch != nullptr ? *graph_launch : *launch; }
};

struct PendingTransfer {
  const Call* call = nullptr;          // the driver's, which may also have made another kind of node, or been captured
  const Call* graph_launch = nullptr;  // what ran it, when it is in a graph
};

struct PendingWork {
  // Oldest first. The kernels of a graph that ran many times are listed once, at its last launch.
  std::vector<PendingKernel> kernels;
  std::vector<PendingTransfer> transfers;  // newest first
  std::vector<const Call*> opaque_graphs;  // launches of graphs whose kernels are not in the trace
  const Call* last_wait = nullptr;         // the latest successful call that showed some work to be done
  bool complete = true;                    // false: overwritten calls may have launched, or waited for, others
};

// What WorkGraph::in_flight gives, with the nodes of each graph. With `progress`, it leaves out the launches that are
// shown to have finished, or not to have begun.
PendingWork pending_work(const Process& process, Time time, uint64_t context, const Progress* progress = nullptr);

// The kernel of one launch, or those of one launch of a graph that may have been running.
PendingWork work_of_launch(const Process& process, const Call& launch);

// The kernels that were not yet seen to finish. Each is named once, the most recently launched last.
std::vector<std::string> pending_kernel_names(const Process& process);

}  // namespace cudatrace
