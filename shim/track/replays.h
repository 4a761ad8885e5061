// The launch of a graph makes no NCCL call, so the operations that a capture took in follow it into its graph and its
// executable graph, and are issued at each launch.
#pragma once

#include "shim/track/communicators.h"

namespace cudatrace::shim {

// A number for the capture that the stream is in, or 0.
uint64_t capture_of(uint64_t stream);

void add_to_capture(uint64_t capture, Communicator& communicator, const format::Operation& operation);

// These go before and after each call to the driver.
void prepare_replays(const Call& call);
void track_replays(const Call& call);

}  // namespace cudatrace::shim
