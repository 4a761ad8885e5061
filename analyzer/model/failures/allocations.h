// What a process had allocated, and what it did about allocations that failed.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/model/process/failure.h"

namespace cudatrace {

// The failed allocations before `time` that the program neither tried again nor left to a library, the latest first.
std::vector<const Failure*> unanswered_allocations(const Failure& failure, Time time);

// The thread's next allocation after that failed one, if it came at once and worked.
const Call* next_allocation(const Failure& failure);

// The largest allocation that ever worked at the place of this failure; 0 for none.
uint64_t largest_success_at(const Failure& failure);

bool ever_allocated(const Process& process);

// A kernel of that image had been launched before the failure, so the image's variables had their memory.
bool has_run_from(const Failure& failure, const ImageRecord& image);

// A CUDA array on one side of a copy. Each triple counts bytes in a row, rows and slices.
struct ArraySide {
  const Object* array = nullptr;
  bool is_source = false;
  std::array<uint64_t, 3> first;  // where the copy starts
  std::array<uint64_t, 3> shape;
};

// The sides of a failed copy that are arrays of a known shape, the destination first.
std::vector<ArraySide> array_sides(const Failure& failure);

}  // namespace cudatrace
