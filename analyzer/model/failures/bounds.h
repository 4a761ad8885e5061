// The numbers that a call's arguments are held against: the GPU's limits, and the extents of memory.
#pragma once

#include <optional>

#include "analyzer/model/failures/attempt.h"

namespace cudatrace {

// By its name after CU_DEVICE_ATTRIBUTE_. Nothing when the GPU or its answer is not known.
std::optional<uint64_t> gpu_attribute(const Attempt& attempt, std::string_view name);

// The multiples in which the GPU's memory is mapped, and in which the host's addresses are reserved.
std::optional<uint64_t> mapping_granularity(const Attempt& attempt);
std::optional<uint64_t> host_page_size(const Attempt& attempt);

// How many bytes are reserved from that address on, without a break. Nothing when a reservation may be unrecorded.
std::optional<uint64_t> reserved_from(const Attempt& attempt, uint64_t address);

// The live objects of a kind that share a byte with the range, oldest first.
std::vector<const Object*> overlapping(const Attempt& attempt, ObjectKind kind, uint64_t address, uint64_t size);

}  // namespace cudatrace
