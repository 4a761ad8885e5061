// Walks a stack, and notes every word of it that the walk depended on.
#pragma once

#include "shim/arch/machine.h"
#include "shim/writer/record.h"

namespace cudatrace::shim {

// The part of a thread's stack that is known to be readable.
class StackWindow {
 public:
  // Whether the word at `where` can be read. `anchor` is an address in the stack that is in use now.
  bool reaches(uint64_t anchor, uint64_t where) { return covers(anchor, where) || widen(anchor, where); }
  [[nodiscard]] bool covers(uint64_t anchor, uint64_t where) const {
    return anchor >= begin_ && where >= anchor && where < end_ && end_ - where >= sizeof(uint64_t);
  }

 private:
  bool widen(uint64_t anchor, uint64_t where);

  uint64_t begin_ = 0;
  uint64_t end_ = 0;
};

// A word of the stack, by its distance from the Registers. Two walks that read the same words give the same frames.
struct StackWord {
  uint32_t offset;
  int32_t relative_mask;  // all ones when the word is an address in the stack, and `value` is its distance too
  uint64_t value;
};

struct Unwound {
  static constexpr size_t kMostFrames = 128;

  Words<kMostFrames> frames;  // return addresses
  std::array<StackWord, 3 * kMostFrames> words;
  size_t word_count = 0;
  bool repeatable = false;  // the words are all that it depended on
  bool truncated = false;
};

// Opens the unwinder as the process starts, while no thread of the program can be kept waiting by that.
void load_unwinder();

// In a forked child whose parent had a thread in the middle of a walk.
void reset_unwinder();

// Stops after a frame that `is_last` accepts, and after one in code that a JIT has made, which has no unwind tables.
// With no unwinder, or too little stack to run one, gives a single frame.
void unwind(const Registers& registers, StackWindow& window, Unwound& out, bool (*is_last)(uint64_t return_address));

// The frames from an interrupted instruction outwards, the first being one past that instruction.
void unwind_interrupted(const ucontext_t& interrupted, Words<Unwound::kMostFrames>& frames,
                        bool (*is_last)(uint64_t return_address));

// Visits the context of each signal whose handler is running, from the innermost.
void for_each_signal_frame(const ucontext_t& from, FunctionRef<const ucontext_t&> visit);

}  // namespace cudatrace::shim
