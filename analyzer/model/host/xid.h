// What the operating system's log says of the GPU, in the lines that NVIDIA's kernel module calls Xids.
#pragma once

#include <optional>
#include <string_view>
#include <vector>

#include "analyzer/model/process/process.h"

namespace cudatrace {

struct HardwareXid {
  std::string_view line;
  bool fell_off_bus = false;
  bool is_current = false;  // It is about this run, where another line may be older than the process.
};

// The lines that stand for a fault of the hardware, leaving out those that name another GPU.
std::vector<HardwareXid> hardware_xids(const Process& process, const Device* device);

// An access that the GPU's memory unit refused.
struct MmuFault {
  uint64_t page = 0;  // The log gives no more of the address than its page.
  bool is_write = false;
};

// Nothing unless the log has such a line for this very process, with an address that makes sense.
std::optional<MmuFault> mmu_fault_of(const Process& process);

}  // namespace cudatrace
