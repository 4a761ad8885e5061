// Marks the stretches in which a thread runs the shim's own code.
#pragma once

#include <atomic>

#include "shim/base/guest.h"
#include "shim/base/valgrind.h"
#include "shim/format/process.h"

namespace cudatrace::shim {

struct Thread;

struct ThreadLocal {
  Thread* thread;
  format::Thread* record;  // that of `thread`, one load nearer for entry.S
  bool busy;               // a call made now, by a signal handler or by CUDA itself, passes through unrecorded
  bool owes_fork_reset;    // a signal handler forked while the thread was busy, and this is the child
  bool refused;            // there was no memory for a Thread
};
extern constinit thread_local ThreadLocal this_thread asm("cudatrace_this_thread");

inline void set_busy(bool busy) {
  std::atomic_signal_fence(std::memory_order_seq_cst);
  this_thread.busy = busy;
  std::atomic_signal_fence(std::memory_order_seq_cst);
}

// In a forked child: leaves the parent's trace alone from here on.
[[gnu::cold]] void reset_after_fork();

// Every way into the shim holds one while it works, and never while the program's own call runs. It preserves errno.
class Busy : Pinned {
 public:
  Busy() {
    set_busy(true);
    if (this_thread.owes_fork_reset && !nested_) [[unlikely]]
      reset_after_fork();
  }
  ~Busy() { set_busy(nested_); }

  // Whether this interrupted the shim's own work, which may hold any lock.
  [[nodiscard]] bool nested() const { return nested_; }
  // Null when nothing may be recorded.
  [[nodiscard]] Thread* thread() const { return nested_ ? nullptr : this_thread.thread; }

 private:
  KeepErrno keep_errno_;
  NoValgrindErrors no_valgrind_errors_;
  bool nested_ = this_thread.busy;
};

}  // namespace cudatrace::shim
