// Attributes of devices and kernels, under CUDA's own numbers.
#pragma once

#include <optional>

#include "analyzer/trace/entries.h"

namespace cudatrace {

enum class DeviceAttribute : uint8_t {
  max_threads_per_block = 1,
  max_block_x = 2,
  max_block_y = 3,
  max_block_z = 4,
  max_grid_x = 5,
  max_grid_y = 6,
  max_grid_z = 7,
  shared_bytes_per_block = 8,
  constant_bytes = 9,
  warp_size = 10,
  max_pitch = 11,
  registers_per_block = 12,
  gpu_overlap = 15,
  multiprocessors = 16,
  kernel_timeout = 17,
  integrated = 18,
  can_map_host_memory = 19,
  compute_mode = 20,
  threads_per_multiprocessor = 39,
  async_engines = 40,
  unified_addressing = 41,
  major = 75,
  minor = 76,
  shared_bytes_per_multiprocessor = 81,
  registers_per_multiprocessor = 82,
  managed_memory = 83,
  pageable_memory_access = 88,
  concurrent_managed_access = 89,
  cooperative_launch = 95,
  shared_bytes_per_block_opt_in = 97,
  host_register = 99,
  virtual_memory = 102,
  blocks_per_multiprocessor = 106,
  reserved_shared_bytes_per_block = 111,
  memory_pools = 115,
  cluster_launch = 120,
  mps_enabled = 133,
};

enum class KernelAttribute : uint8_t {
  max_threads_per_block = 0,
  static_shared_bytes = 1,
  constant_bytes = 2,
  local_bytes = 3,
  registers = 4,
  ptx_version = 5,
  binary_version = 6,
  max_dynamic_shared_bytes = 8,
  cluster_size_must_be_set = 10,
  required_cluster_x = 11,
  required_cluster_y = 12,
  required_cluster_z = 13,
  non_portable_cluster_allowed = 14,
};

// Nothing when the driver did not answer.
inline std::optional<uint64_t> attribute(const Device& device, DeviceAttribute which) {
  return device.attributes.value_of(static_cast<uint64_t>(which));
}

inline std::optional<uint64_t> attribute(const KernelAttributes& kernel, KernelAttribute which) {
  return kernel.values.value_of(static_cast<uint64_t>(which));
}

// 90 for compute capability 9.0; 0 when unknown.
inline int sm_of(const Device& device) {
  const auto part = [&](DeviceAttribute which) { return static_cast<uint8_t>(attribute(device, which).value_or(0)); };
  return part(DeviceAttribute::major) * 10 + part(DeviceAttribute::minor);
}

}  // namespace cudatrace
