// What a failed call asked for, and who held the GPU's memory at that moment.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/model/memory/tensor_account.h"
#include "analyzer/model/process/failure.h"

namespace cudatrace {

struct MemoryRequest {
  enum class Space : uint8_t { device, managed, host, addresses };

  Space space = Space::device;
  bool is_tensor =
      false;           // PyTorch's pool gave up on it. The call that failed may have asked for more, or for one page
  uint64_t bytes = 0;  // for an array or pitched memory, a lower bound
  std::optional<int64_t> negative;  // a size or a dimension that makes sense only as a signed number
};

// Nothing for a call that allocates only behind the scenes, as a launch or a new context does.
std::optional<MemoryRequest> request_of(const Failure& failure);

// The live memory that one place in the program allocated, whatever the route from there to the driver.
struct MemoryHolder {
  const AllocationSite* site = nullptr;  // the largest
  uint64_t bytes = 0;
  uint64_t count = 0;
  std::optional<Growth> growth;  // when it kept growing
  std::string pool;              // the framework whose pool it is, and whose use of it is unseen
  std::string_view made_by;      // the library's function that made it for a handle or a plan
  std::string_view freed_by;     // the one that would destroy those
};

struct GpuNeighbour {
  uint64_t pid = 0;
  uint64_t bytes = 0;
  const Peer* peer = nullptr;  // when it was traced too
};

// `total` is `free`, `own`, `managed`, `overhead`, `listed` and `unexplained` together.
struct MemoryAccount {
  const Device* device = nullptr;
  const MemoryState* state = nullptr;
  uint64_t total = 0;
  std::optional<uint64_t> free;
  uint64_t own = 0;          // live allocations, and what a memory pool keeps beyond them
  uint64_t idle_pool = 0;    // that part of `own`
  uint64_t managed = 0;      // at most this much of our managed memory is on the GPU
  uint64_t overhead = 0;     // the driver's, with our context, code and stacks
  uint64_t listed = 0;       // held by `neighbours`
  uint64_t unexplained = 0;  // not seen to be ours, nor anyone else's
  uint64_t untracked = 0;    // allocated after the trace ran out of room, so perhaps part of `unexplained`
  bool pids_are_the_hosts = false;
  std::optional<TensorAccount> tensors;  // the part of `own` that PyTorch's pool holds
  std::vector<MemoryHolder> holders;     // of the rest, the largest first
  std::vector<GpuNeighbour> neighbours;  // likewise

  uint64_t foreign() const;
  // About the most that a context and its libraries' code take.
  uint64_t usual_overhead() const;
};

MemoryAccount account_at(const Failure& failure);

// The largest holders of pinned and registered host memory.
std::vector<MemoryHolder> host_holders(const Failure& failure, const MemoryAccount& account);

bool is_on_gpu(const AllocationSite& site);

}  // namespace cudatrace
