// What the rules about a faulting kernel's own code are given.
#pragma once

#include <string>

#include "analyzer/causes/fault/suspects.h"
#include "analyzer/model/code/kernel_code.h"

namespace cudatrace {

// The only kernel that can have faulted, where none of its pointers explains the fault. The caller adds the launch,
// its arguments and the next tool to a rule's answer.
struct LoneKernel {
  const Failure& failure;
  const Suspect& suspect;
  std::string name;
  KernelCode code;

  const Process& process() const { return *failure.process; }
  const Call& launch() const { return *suspect.shown.launch; }
};

}  // namespace cudatrace
