#pragma once

#include <optional>
#include <string>

#include "analyzer/model/memory/memory_account.h"

namespace cudatrace {

// A failure to get memory, with the facts that each rule weighs.
struct Shortage {
  const Failure& failure;
  std::optional<MemoryRequest> request;
  MemoryAccount account;

  // CUDA said "out of memory". It may also refuse a request that is far too large as invalid.
  bool ran_out() const { return failure.has_result(result::kOutOfMemory); }
  bool wants(MemoryRequest::Space space) const { return request && request->space == space; }
  // The GPU's free memory is known, and is clearly enough.
  bool gpu_has_room() const;
  bool gpu_is_full() const;
  uint64_t bytes_wanted() const { return request ? request->bytes : 0; }
  // "cudaMalloc could not get 4 GiB"
  std::string failed_request() const;
};

}  // namespace cudatrace
