// Follows a thread's calls to NCCL, and decides at which of them an operation is issued.
#pragma once

#include "shim/core/call.h"

namespace cudatrace::shim {

// These go before and after each call to NCCL.
void prepare_nccl_call(const Call& call);
void track_nccl_call(const Call& call);

}  // namespace cudatrace::shim
