// Stream captures, and the kernels that a graph holds.
#pragma once

#include <vector>

#include "analyzer/model/process.h"

namespace cudatrace {

struct Capture {
  // A stream that entered the capture by waiting on one of its events.
  struct Branch {
    uint64_t stream = 0;
    const Call* fork = nullptr;       // that wait
    const Call* last_work = nullptr;  // the last call that added to it
    bool joined = false;              // the origin stream waits, at whatever remove, for all that it did
  };

  const Object* object = nullptr;
  std::vector<Branch> branches;
  std::vector<const Call*> launches;
  bool complete = true;  // false: some of its calls were overwritten

  bool holds_stream(uint64_t stream) const;
};

// The capture as it stood at `time`, or at its end if that came first.
Capture follow_capture(const Process& process, const Object& capture, Time time = kEndOfTime);

// The driver calls that put kernels into the executable graph that a cuGraphLaunch ran, as far as they are recorded.
std::vector<const Call*> kernels_of_graph(const Process& process, const Call& graph_launch);

}  // namespace cudatrace
