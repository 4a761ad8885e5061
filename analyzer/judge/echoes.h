// Failures that only repeat an earlier one.
#pragma once

#include <vector>

#include "analyzer/judge/aftermath.h"

namespace cudatrace {

// A failure and everything that follows from it.
struct Incident {
  const Failure* first = nullptr;
  const Failure* last = nullptr;
  const Failure* noticed = nullptr;  // the last cudaGetLastError that returned it
  std::vector<const LoadFailure*> other_loads;
  uint64_t echoes = 0;
  bool spread = false;  // a call that needed its result failed too
};

// CUDA could not start, so nothing else can work in this process.
bool is_startup_failure(const Failure& failure, Effect kind);

// In order of time. Each failure is in exactly one.
std::vector<Incident> group_incidents(const Process& process, const Aftermath& aftermath);

}  // namespace cudatrace
