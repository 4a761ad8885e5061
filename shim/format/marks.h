// Progress marks: numbers that the GPU writes to host memory as it finishes each launch. The host can still read them
// once the context has died, so they show which launch was running. docs/architecture.md describes the method.
#pragma once

#include "shim/format/evidence.h"

namespace cudatrace::format {

// One counter that the GPU advances. Its unfinished marks all belong to one thread and one stream, so they are reached
// in order. The shim updates this record in place while the process runs.
struct Lane {
  static constexpr RecordType kType{44};

  Id id = 0;
  uint32_t reserved = 0;
  uint64_t context = 0;
  uint64_t placed = 0;   // The number of the last mark that was put into a stream.
  uint64_t reached = 0;  // The number of the last mark that the GPU had passed at the time `read`.
  Time read = 0;
  Time advanced = 0;  // When `reached` was first read with its present value.
};

// The mark that follows a launch in its stream. It is the second words item of the launch's Call.
struct Mark {
  uint64_t lane = 0;  // This is 0 for a launch that has no mark, and then only the ordinal may be set.
  uint64_t number = 0;
  Time time = 0;         // Any call that starts after this time comes after the mark.
  uint64_t ordinal = 0;  // Counts the launches of this kernel from this stack, from 1. It is 0 when unknown.
};

// Under --sync, the marks inside a graph whose launch faulted or outlasted its wait.
// Items: words (the Kernel ID of each kernel node, in the driver's order), words (the indexes of those that had begun
// and not ended).
struct GraphProgress {
  static constexpr RecordType kType{45};

  CallKey call;
};

// What a kernel's code asks of the GPU's stack and heap. `bundle` writes it when it leaves the code out.
struct KernelUses {
  static constexpr RecordType kType{46};
  enum Flag : uint32_t { kRecurses = 1, kAllocates = 2, kFrees = 4 };

  Id kernel = 0;
  uint32_t flags = 0;
  uint64_t frame_bytes = 0;  // The stack that one call of a recursive function takes, or 0 when that is unknown.
};

}  // namespace cudatrace::format
