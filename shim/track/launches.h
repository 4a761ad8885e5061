#pragma once

#include "shim/core/call.h"

namespace cudatrace::shim {

inline constexpr uint64_t kLargestLaunchRecord = 512 + kMostArgumentBytes + 3 * sizeof(uint64_t) * kMostOptions;

inline bool starts_kernels(const Call& call) {
  return call.info.action == Action::launch || call.info.action == Action::launch_graph;
}

// A launch, or a graph's kernel node: which kernel, and a bounded copy of its arguments.
void track_launch(Call& call);
void track_graph_launch(Call& call);
void read_launch_attributes(Call& call);

// The start of a CUlaunchAttribute.
struct LaunchAttribute {
  static constexpr uint64_t kStride = 72;
  uint32_t id;
  std::array<uint64_t, 2> value;
};

}  // namespace cudatrace::shim
