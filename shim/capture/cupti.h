// The calls that a static cudart refuses without asking the driver. Only CUPTI's callbacks can see those.
#pragma once

#include "shim/base/elf.h"

namespace cudatrace::shim {

// After cuInit, for a runtime of that CUDA version whose own API the shim cannot wrap. `owner` is its file.
void watch_runtime(int version, const char* owner);

// Code at `caller` is reaching for the driver. If it is a CUPTI of the program's, it needs the one subscription.
void give_way_to_cupti_at(uint64_t caller);

// Whether a return address is in the shim's own copy of CUPTI.
bool is_in_own_cupti(uint64_t return_address);

}  // namespace cudatrace::shim
