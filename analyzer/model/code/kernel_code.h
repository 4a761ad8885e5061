// The code that a launch ran, and the limits of the stack and the heap that it ran under.
#pragma once

#include <optional>

#include "analyzer/image/kernel_uses.h"
#include "analyzer/model/process/process.h"

namespace cudatrace {

struct KernelCode {
  std::optional<Code> entry;  // The one that the driver chose from the kernel's image.
  KernelUses uses;            // Nothing is set where the image was not kept.
};

KernelCode code_of_launch(const Process& process, const Call& launch);

struct DeviceLimit {
  uint64_t bytes = 0;
  const Call* set_by = nullptr;  // This is null for the default.
};

DeviceLimit stack_limit_at(const Process& process, const Call& launch);
DeviceLimit heap_limit_at(const Process& process, const Call& launch);

}  // namespace cudatrace
