// How far the GPU had come with each launch and copy, by the progress marks. docs/kernel-faults.md describes the
// method.
#pragma once

#include <map>
#include <optional>
#include <unordered_map>
#include <vector>

#include "analyzer/model/process/process.h"
#include "shim/format/marks.h"

namespace cudatrace {

// Nothing for a call that has no mark.
std::optional<format::Mark> mark_of(const Call& call);

bool has_marks(const Process& process);

// The launches whose marks are the first in their lanes that the GPU did not reach.
std::vector<const Call*> first_unfinished_launches(const Trace& trace);

class Progress {
 public:
  enum class State : uint8_t {
    finished,
    running,  // or the marks cannot tell
    waiting,  // behind a launch that had not finished
  };

  // Covers the launches before `time` in that context, where 0 stands for all. The GPU may have gone on after a reading
  // from before `stopped`, so such a reading shows only what had finished.
  Progress(const Process& process, Time time, uint64_t context, Time stopped);

  State state_of(const Call& work) const;
  uint64_t waiting() const { return waiting_; }
  // Every launch that was running has a record, whatever else was overwritten.
  bool is_complete() const { return is_complete_; }
  // When the marks were last read. It is 0 when there are none.
  Time last_read() const;
  // How long the GPU was seen to get no further than this launch. Nothing when it has no mark.
  std::optional<Time> time_stuck_at(const Call& launch) const;

 private:
  std::map<Id, format::Lane> lanes_;
  std::unordered_map<const Call*, State> states_;
  uint64_t waiting_ = 0;
  bool is_complete_ = false;
};

// Of `kernels`, which are those of a graph in the order in which they were added, the ones that the marks inside the
// graph show to have been running. Nothing when that launch of it has no such marks.
std::optional<std::vector<const Call*>> running_in_graph(const Process& process, const Call& graph_launch,
                                                         const std::vector<const Call*>& kernels);

}  // namespace cudatrace
