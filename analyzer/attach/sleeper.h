// A thread that is off the processor, as /proc shows it. Nothing here stops or wakes it.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <vector>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace {

class Sleeper {
 public:
  // Nothing for a thread that is running or has ended. Throws InputError without ptrace rights.
  static std::optional<Sleeper> find(pid_t thread);

  // False where the kernel does not say where a thread sleeps.
  [[nodiscard]] bool is_located() const { return stack_pointer_ != 0; }
  // Its result is that of an interrupted call. Nothing for a thread that waits for a page, or is stopped outside a
  // call.
  [[nodiscard]] const std::optional<machine::SystemCall>& call() const { return call_; }

  // What was read of the thread is true only if it has not run since it was found.
  [[nodiscard]] bool has_run() const;
  // Whether a thread that has since been stopped went from this sleep straight into its stops, each of which counts as
  // one.
  [[nodiscard]] bool woke_only_to_stop(int stops) const;

  // When it fell asleep, at the latest. Nothing where the scheduler does not say.
  [[nodiscard]] std::optional<std::chrono::steady_clock::time_point> asleep_since() const;

  [[nodiscard]] std::vector<NativeFrame> unwind(AddressSpace& space) const;

 private:
  pid_t thread_ = 0;
  uint64_t sleeps_ = 0;
  std::optional<machine::SystemCall> call_;
  uint64_t stack_pointer_ = 0;
  uint64_t instruction_pointer_ = 0;
};

// It is found without the thread's registers, and is 0 for a thread that glibc did not start.
uint64_t thread_pointer_of(const AddressSpace& space, pid_t thread);

}  // namespace cudatrace
