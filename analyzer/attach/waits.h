// The system calls that wait without having done anything yet, so that a thread may be stopped in them.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <optional>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace {

// A timeout that starts again when its call is repeated.
struct Timeout {
  std::chrono::nanoseconds length{};
  long result = 0;                 // of the call, when the time is up
  int milliseconds_argument = -1;  // where the call takes it as a number
  bool is_resumed = false;         // the kernel keeps what is left of it, provided that restart_syscall is allowed
};

struct Wait {
  std::optional<Timeout> timeout;
};

// Nothing for a call that may have done part of its work, such as a write, or that is not known.
std::optional<Wait> as_wait(const AddressSpace& space, pid_t thread, const machine::SystemCall& call);

}  // namespace cudatrace
