// What the kernel of a failed call needs, from the driver's answers or else from its image.
#pragma once

#include <optional>

#include "analyzer/model/work/launch.h"

namespace cudatrace {

struct KernelNeeds {
  std::optional<uint64_t> registers;  // a thread
  std::optional<uint64_t> stack_bytes;
  std::optional<uint64_t> static_shared_bytes;
  std::optional<uint64_t> parameter_bytes;
  std::optional<Dim3> cluster;  // as it was compiled
  bool needs_cluster = false;

  // Only the driver knows these.
  std::optional<uint64_t> max_threads;  // the lower of what its registers and its bound allow
  std::optional<uint64_t> max_dynamic_shared_bytes;
  std::optional<uint64_t> resident_blocks;  // on one multiprocessor, as it was launched
  bool allows_large_clusters = false;

  // Only its image tells these.
  bool image_was_read = false;
  std::optional<uint64_t> launch_bound;
  std::optional<Dim3> required_block;
};

KernelNeeds needs_of_kernel(const Failure& failure);

}  // namespace cudatrace
