// Gives each of NCCL's operations its position, and keeps the latest in the trace.
#pragma once

#include "shim/track/communicators.h"

namespace cudatrace::shim {

// Where an operation was written, so that it can be taken back.
struct Issued {
  format::Channel* channel = nullptr;
  format::Operation* slot = nullptr;
};

Issued issue(Communicator& communicator, const format::Operation& operation);

// Several must be taken back in the reverse of their order.
void take_back(const Issued& issued);

void mark_miscounted(Communicator& communicator);

}  // namespace cudatrace::shim
