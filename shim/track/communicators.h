// NCCL's communicators, under keys by which the analyzer matches them across ranks.
#pragma once

#include "shim/core/call.h"
#include "shim/format/ranks.h"

namespace cudatrace::shim {

struct Communicator {
  // A host runs at most about a thousand launches ahead of its GPU, so these reach back to where a hang began.
  struct History {
    std::array<format::Operations*, 16> records{};
    size_t slots = 0;
    size_t next = 0;
  };

  format::Communicator* record = nullptr;
  Mutex mutex;  // NCCL allows one thread at a time, but another may replay a graph that uses the communicator.
  History collectives;
  History transfers;
  uint64_t splits = 0;
  uint64_t handle_place = 0;  // Where NCCL is yet to store the handle, or 0.
  Communicator* older = nullptr;
};

// These go before and after a call that makes communicators.
void begin_communicators(const Call& call);
void finish_communicators(const Call& call, bool is_in_group);

// Looks for the handles that NCCL stores only after its call has returned.
void collect_handles();

// This goes before the call that ends one, since that call may never return.
void end_communicator(const Call& call);

// Null for one that is older than the trace, or that found no room in it.
Communicator* find_communicator(uint64_t handle);

}  // namespace cudatrace::shim
