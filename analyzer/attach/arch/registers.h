// The registers of a stopped thread. Only arch/ looks inside them.
#pragma once

#include <sys/user.h>

#include <array>
#include <cstdint>

namespace cudatrace::machine {

#if defined(__x86_64__)

using Registers = user_regs_struct;

#elif defined(__aarch64__)

// The kernel's user_pt_regs, which the headers of an old glibc lack.
struct GeneralRegisters {
  std::array<uint64_t, 31> regs;
  uint64_t sp, pc, pstate;
};

// The kernel shows less of a system call here than on x86-64, so the rest is kept from one stop to the next.
struct Registers : GeneralRegisters {
  enum class Stop : uint8_t { elsewhere, call_entry, call_exit };

  Stop stop = Stop::elsewhere;
  long call = -1;  // With a call, x0 holds its result, and the instruction pointer is past it.
  uint64_t first_argument = 0;
  uint64_t tpidr = 0;
  bool is_64_bit = true;
  bool has_scalable_vectors = false;  // which any system call would discard
};

#endif

}  // namespace cudatrace::machine
