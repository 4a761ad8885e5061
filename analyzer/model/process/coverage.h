// What a trace cannot know. A rule that argues from the absence of a record asks here first.
#pragma once

#include "analyzer/model/process/process.h"

namespace cudatrace {

class Coverage {
 public:
  explicit Coverage(const Process& process) : process_(&process) {}

  // Recording began before CUDA started in this process, so nothing was made, set or launched before the trace.
  bool began_before_cuda() const;
  // Every live allocation and handle has a record.
  bool all_allocations() const;
  // So has every one that was freed.
  bool all_frees() const;
  // No call in that time was overwritten, or came before the recording.
  bool all_calls_between(Time from, Time to) const;

  // The calls that a static runtime refuses by itself were seen, or there is no such runtime.
  bool runtime_refusals() const;
  // The driver is too old to log why it refuses a call.
  bool lacks_driver_log() const;
  // The shim waited after each launch, so a fault is seen at its own kernel.
  bool outcome_of_each_launch() const;
  // CUDATRACE_DISABLE left that hook on.
  bool watched(format::Hook hook) const { return !format::has_hook(process_->trace().process.disabled_hooks, hook); }

 private:
  const Process* process_;
};

}  // namespace cudatrace
