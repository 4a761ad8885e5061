// By the time a thread stops, this kernel has forgotten its system call. One that will be repeated has been wound back,
// and any other has its result in place of its first argument. The call's own exit shows everything, so a thread whose
// call was interrupted makes it once more, is interrupted again, and is held there.
#include <sys/prctl.h>
#include <sys/ptrace.h>
#include <sys/wait.h>

#include <cerrno>
#include <csignal>
#include <cstddef>
#include <thread>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/arch/aarch64/kernel.h"
#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/machine.h"
#include "analyzer/attach/procfs.h"
#include "analyzer/attach/ptrace.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/attach/tracee.h"
#include "analyzer/attach/transfers.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"

namespace cudatrace::machine {
namespace {

bool is_system_call_at(const AddressSpace& space, uint64_t address) {
  constexpr uint32_t kSvc = 0xd4000001;
  return space.field<uint32_t>(address, 0) == kSvc;
}

// The kernel still has the first argument of the thread's last call, but tells it only at a stop of another kind, which
// it knows by the stop's siginfo.
std::optional<uint64_t> last_first_argument(pid_t thread) {
  constexpr int kSeccompEvent = 7;
  constexpr uint8_t kAtSeccomp = 3;
  struct {  // ptrace_syscall_info
    uint8_t kind;
    uint64_t instruction_pointer, stack_pointer, number, first_argument;
  } call{};
  siginfo_t stop{};
  if (!request_ptrace(PTRACE_GETSIGINFO, thread, 0, reinterpret_cast<uint64_t>(&stop))) return std::nullopt;
  siginfo_t other_kind = stop;
  other_kind.si_code = SIGTRAP | kSeccompEvent << 8;
  request_ptrace(PTRACE_SETSIGINFO, thread, 0, reinterpret_cast<uint64_t>(&other_kind));
  request_ptrace(kGetSystemCallInfo, thread, sizeof call, reinterpret_cast<uint64_t>(&call));
  request_ptrace(PTRACE_SETSIGINFO, thread, 0, reinterpret_cast<uint64_t>(&stop));
  return call.kind == kAtSeccomp ? std::optional(call.first_argument) : std::nullopt;
}

// No document promises that, so it is tried on a child before anyone else's thread depends on it.
bool tells_first_argument() {
  sigset_t none;
  sigemptyset(&none);
  const pid_t child = fork();
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL, 0, 0, 0);
    while (true) syscall(SYS_rt_sigtimedwait, &none, nullptr, nullptr, sizeof(uint64_t));
  }
  if (child < 0) return false;
  while (procfs::status(child, "State").find_first_of("RD") == 0) std::this_thread::yield();
  // Where tracing is forbidden altogether, the caller finds that out and says why.
  const bool tells = !request_ptrace(PTRACE_SEIZE, child) ||
                     (request_ptrace(PTRACE_INTERRUPT, child) && waitpid(child, nullptr, 0) == child &&
                      last_first_argument(child) == reinterpret_cast<uint64_t>(&none));
  kill(child, SIGKILL);
  waitpid(child, nullptr, 0);
  return tells;
}

std::optional<SystemCall> call_just_made(const Tracee& thread) {
  Registers registers = thread.registers();
  const std::optional<uint64_t> first_argument = last_first_argument(thread.id());
  registers.call = first_argument ? static_cast<int>(registers.regs[kCallNumber]) : -1;
  registers.first_argument = first_argument.value_or(0);
  return system_call(registers);
}

// The thread's next instruction must be a call, or it must be in one that never waits. False when a handler, job
// control or its end comes first.
bool run_to_edge_of_call(Tracee& thread) {
  while (true) {
    thread.step();
    if (thread.wait(Deadline::max()) == Tracee::Event::system_call) return true;
    if (thread.has_ended() || thread.would_be_interrupted()) return false;
  }
}

// Has the thread say where its handlers run, on a part of its stack that is put back afterwards.
std::optional<stack_t> alternate_stack(const AddressSpace& space, Tracee& thread) {
  if (!seccomp::allows(thread.id(), SYS_sigaltstack)) return stack_t{};
  const Registers found = thread.registers();
  const uint64_t place = found.sp - sizeof(stack_t);
  const std::string before = space.read(place, sizeof(stack_t));
  thread.set_registers(about_to_call(found, {SYS_sigaltstack, {0, place}}));
  do {
    if (!run_to_edge_of_call(thread)) return std::nullopt;
  } while (thread.registers().stop != Registers::Stop::call_exit);
  const bool has_answered = thread.registers().regs[0] == 0;
  const auto stack = has_answered ? space.field<stack_t>(place, 0) : stack_t{};
  static_cast<void>(thread.write(place, before));
  return stack;
}

// The frame of a handler that has just returned is still there, with a copy of the registers.
bool has_signal_frame_below(const AddressSpace& space, uint64_t top, const Registers& registers) {
  constexpr uint64_t kLargestFrame = 128 << 10;
  constexpr uint64_t kSmallestPage = 4 << 10;
  std::string stack;
  for (uint64_t end = top; end != 0 && top - end < kLargestFrame;) {
    const uint64_t begin = (end - 1) & ~(kSmallestPage - 1);
    const std::string piece = space.read(begin, end - begin);
    if (piece.empty()) break;
    stack.insert(0, piece);
    end = begin;
  }
  return contains(stack, {reinterpret_cast<const char*>(registers.regs.data()), offsetof(GeneralRegisters, pstate)});
}

// A thread that is back from a handler looks the same as one whose call the stop has cut short, but there the first
// argument is lost, and the program is meant to see the result. Nothing when a signal comes before the answer.
std::optional<bool> is_back_from_handler(const AddressSpace& space, Tracee& thread) {
  const Registers found = thread.registers();
  if (has_signal_frame_below(space, found.sp, found)) return true;
  const std::optional<stack_t> stack = alternate_stack(space, thread);
  if (!stack) return std::nullopt;
  return has_signal_frame_below(space, reinterpret_cast<uint64_t>(stack->ss_sp) + stack->ss_size, found);
}

bool settle_after_call(const AddressSpace& space, Tracee& thread, const SystemCall& call) {
  const Registers found = thread.registers();
  const bool has_failed = call.result == -EINTR && call.number != SYS_close;
  const bool may_be_cut = has_failed || rest_of_transfer(space, thread.id(), call);
  const std::optional<bool> was_handled = may_be_cut ? is_back_from_handler(space, thread) : false;
  if (was_handled.value_or(true)) return thread.set_registers(found) && was_handled;
  if (!has_failed) return thread.set_registers(with_system_call(found, call));
  thread.set_registers(about_to_call(found, call));
  if (!run_to_edge_of_call(thread)) thread.set_registers(found);
  return false;
}

}  // namespace

void check_that_stops_are_harmless() {
  static const bool is_harmless = tells_first_argument();
  if (is_harmless) return;
  throw InputError(
      "this kernel does not show what a stop does to a thread's system call, which on Arm takes Linux 5.3; the process "
      "runs on unchanged. Start the program with cudatrace run instead");
}

bool settle(const AddressSpace& space, Tracee& thread, bool was_interrupted) {
  const Registers found = thread.registers();
  if (!was_interrupted) return found.stop == Registers::Stop::call_exit && found.call >= 0;
  if (thread.is_suspended() || !found.is_64_bit) return true;
  if (is_system_call_at(space, found.pc)) {
    // These registers name the program's own call, where the kernel would go on with restart_syscall.
    if (run_to_edge_of_call(thread) && !seccomp::allows(thread.id(), SYS_restart_syscall))
      thread.set_registers(thread.registers());
    return false;
  }
  const auto call = is_system_call_at(space, found.pc - kInstructionSize) ? call_just_made(thread) : std::nullopt;
  return !call || settle_after_call(space, thread, *call);
}

}  // namespace cudatrace::machine
