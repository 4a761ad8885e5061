// Limits that the user or the machine has set below the GPU's size.
#pragma once

#include <optional>
#include <string>

#include "analyzer/model/process/ending_records.h"
#include "analyzer/model/process/failure.h"

namespace cudatrace {

inline constexpr std::string_view kMpsLimitVariable = "CUDA_MPS_PINNED_DEVICE_MEM_LIMIT";

// What that variable allows on this GPU. It has an effect only under MPS.
std::optional<uint64_t> mps_limit(const Process& process, const Device& device, Time time);

// "PYTORCH_CUDA_ALLOC_CONF=...", quoted for a shell, with this option after those that the process had.
std::string torch_settings_with(const Process& process, std::string_view option, Time time);

// The first exception that this thread raised after the failure, if that came at once.
const Raised* raised_after(const Failure& failure);

struct PoolReserve {
  const Device* device = nullptr;
  uint64_t bytes = 0;
};

// The GPU from which a framework's pool had taken the most by that time. `pool` is a name that pool_owner gives.
PoolReserve largest_reserve(const Process& process, std::string_view pool, Time time);

// The size in "... to allocate 4.00GiB" or "... allocating 4,096 bytes". It is 0 when the message gives none.
uint64_t bytes_asked_in(std::string_view message);

}  // namespace cudatrace
