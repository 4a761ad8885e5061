// Stream captures, and the kernels and copies that a graph holds.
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
  std::vector<const Call*> work;
  bool complete = true;  // false: some of its calls were overwritten

  bool holds_stream(uint64_t stream) const;
};

// The capture as it stood at `time`, or at its end if that came first.
Capture follow_capture(const Process& process, const Object& capture, Time time = kEndOfTime);

// The call only added to a capture, or may have where some of the capture is overwritten.
bool was_captured(const Process& process, const Call& call);

// What a captured allocation returns is an address that the graph fills at each launch.
bool belongs_to_graph(const Process& process, const Object& memory);

// The driver calls that put nodes into a graph, as far as they are recorded.
struct GraphNodes {
  std::vector<const Call*> kernels;
  std::vector<const Call*> others;  // among which are its copies and memsets
};

// Of the executable graph that a cuGraphLaunch ran.
GraphNodes nodes_of_graph(const Process& process, const Call& graph_launch);

// The process has changed the nodes of some graph, so their recorded arguments may be old ones.
bool updates_graphs(const Process& process);

}  // namespace cudatrace
