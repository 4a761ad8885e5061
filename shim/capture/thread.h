// What each thread that calls CUDA owns. An ended thread's share passes to the next new one.
#pragma once

#include "shim/capture/unwind.h"
#include "shim/format/process.h"
#include "shim/hook/api.h"
#include "shim/writer/ring.h"

namespace cudatrace::shim {

struct alignas(64) Thread {
  format::Thread* record = nullptr;
  uint64_t* counts = nullptr;     // by function ID, in the record
  uint64_t* successes = nullptr;  // likewise
  uint32_t id = 0;
  format::Time last_time = 0;
  // The runtime call in progress, so that the driver calls under it can share its stack.
  const Frame* outer_frame = nullptr;
  uint64_t outer_return_address = 0;
  StackWindow window;
  Ring ring;
  Unwound unwound;
  Thread* next = nullptr;
  Thread* next_free = nullptr;

  // Later than any that this thread has had, so that it can name a call.
  format::Time stamp() { return last_time = std::max(now(), last_time + 1); }
};

struct ThreadLocal {
  Thread* thread;
  bool busy;  // in the shim's own code: a call made now, by a signal handler or by CUDA itself, passes through
  bool refused;
};

extern constinit thread_local ThreadLocal this_thread [[gnu::visibility("hidden")]];

// A stretch of the shim's own work on the program's thread.
class Visit : Pinned {
 public:
  enum Need { kWithoutThread, kIfOpen, kOpening };

  explicit Visit(Need need) : nested_(this_thread.busy) {
    this_thread.busy = true;
    std::atomic_signal_fence(std::memory_order_seq_cst);
    if (need != kWithoutThread && this_thread.thread == nullptr && !nested_) adopt(need);
  }
  ~Visit() {
    std::atomic_signal_fence(std::memory_order_seq_cst);
    this_thread.busy = nested_;
  }

  [[nodiscard]] bool nested() const { return nested_; }

  // Null when nothing may be recorded.
  [[nodiscard]] Thread* thread() const { return nested_ ? nullptr : this_thread.thread; }

 private:
  static void adopt(Need need);

  KeepErrno keep_errno_;
  bool nested_;
};

// The newest of all that were ever made; the others follow through `next`.
const Thread* all_threads();

void forget_thread();

}  // namespace cudatrace::shim
