// Copies and memsets that CUDA refuses. Most rules here take the failure and its Transfer.
#pragma once

#include "analyzer/causes/catalogue.h"
#include "analyzer/model/memory/transfer.h"

namespace cudatrace {

inline constexpr Family kCopyFamily{600, "Copies"};

// Code in other files reports these causes too.
extern const Cause kUseAfterFree;

// The pointer is in live memory of a known size, and the transfer ends inside it.
bool side_fits(const TransferSide& side);

// The pitch that cudaMallocPitch gave this memory; 0 for any other memory.
uint64_t allocated_pitch(const Pointee& pointee);

}  // namespace cudatrace
