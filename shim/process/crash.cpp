#include "shim/process/crash.h"

#include <sys/syscall.h>

#include "shim/base/last_work.h"
#include "shim/core/session.h"
#include "shim/core/signal_actions.h"
#include "shim/core/stack.h"
#include "shim/format/crash.h"
#include "shim/track/counters.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

using format::Crash;

// The thread's latest fault that went to a handler of the program's.
struct HandledFault {
  uint64_t instruction;
  uint64_t stack_pointer;
  uint64_t address;
  int signal;
  int code;
};

constinit thread_local HandledFault last_handled_fault{};
constinit thread_local bool has_run_a_handler = false;

CUDATRACE_PER_PROCESS struct {
  std::atomic<pid_t> recorder = 0;  // A thread that is dying keeps this for good.
  bool is_recorded = false;
} crash_state;

// The process would be dead by now if no time were spent on its record, so another thread must not end it differently.
bool become_recorder() {
  constexpr int kMostPauses = 10'000;
  const timespec pause{0, kMillisecond};
  const auto self = static_cast<pid_t>(syscall(SYS_gettid));
  for (int count = 0; count < kMostPauses; ++count) {
    pid_t holder = 0;
    if (crash_state.recorder.compare_exchange_strong(holder, self)) return true;
    if (holder == self) return false;
    syscall(SYS_nanosleep, &pause, nullptr);
  }
  return false;
}

bool is_stack_overflow(uint64_t where, uint64_t stack_pointer) {
  constexpr uint64_t kLargestFrame = 1024 * MiB;
  const uint64_t lowest = stack_pointer - arch::kRedZone - arch::kLongestPush;
  return where - lowest < kLargestFrame && !is_readable(std::min(where, stack_pointer), 1) &&
         (where < stack_pointer || !is_readable(stack_pointer, 1));
}

void describe_fault(Crash& crash, uint64_t where, const ucontext_t& context) {
  // The kernel gives no address for a general protection fault, and for other signals only that of the instruction.
  if ((crash.signal != SIGSEGV && crash.signal != SIGBUS) || crash.code <= 0 || crash.code == SI_KERNEL) return;
  crash.address = where;
  crash.flags |= Crash::kHasAddress;
  if (where == arch::instruction_pointer(context)) {
    crash.flags |= Crash::kFetch;
  } else if (const std::optional<bool> is_write = arch::fault_was_write(context)) {
    crash.flags |= *is_write ? Crash::kWrite : Crash::kRead;
  }
  if (crash.signal == SIGSEGV && is_stack_overflow(where, arch::stack_pointer(context)))
    crash.flags |= Crash::kStackOverflow;
}

// A handler that raises its signal again and returns is interrupted at the very instruction that faulted.
bool is_raised_again(int signal, const ucontext_t& context) {
  const HandledFault& last = last_handled_fault;
  return last.signal == signal && last.instruction == arch::instruction_pointer(context) &&
         last.stack_pointer == arch::stack_pointer(context);
}

void write_crash(const siginfo_t& info, const ucontext_t& context, format::Time time, bool is_handled) {
  const Busy busy;
  Crash crash{.time = time,
              .thread = static_cast<uint32_t>(crash_state.recorder),
              .signal = info.si_signo,
              .code = info.si_code,
              .flags = is_handled ? Crash::kHandled : 0U};
  uint64_t where = address(info.si_addr);
  if (is_raised_again(info.si_signo, context)) {
    crash.flags |= Crash::kHandled;
    crash.code = last_handled_fault.code;
    where = last_handled_fault.address;
  } else if (info.si_code <= 0 && info.si_pid != getpid()) {
    crash.sender = info.si_pid;
  }
  describe_fault(crash, where, context);
  crash_state.is_recorded = true;
  mark_session_unclean();
  Crash* written = append_evidence(crash);
  // The kernel gives a signal that was sent to the process to any of its threads.
  if (written == nullptr || (crash.code <= 0 && crash.code != SI_TKILL)) return;
  record_interrupted_stack(context, written->stack);
  if (!busy.nested()) read_counters();
}

// Only the stack can tell whether a handler still runs, since one may leave by a jump. The outermost is the crash, and
// any other signal came while the program was reporting that.
void record_unfinished_handler(const ucontext_t& from) {
  if (!has_run_a_handler) return;
  const ucontext_t* outermost = nullptr;
  {
    const Busy busy;
    for_each_signal_frame(from, [&](const ucontext_t& frame) {
      if (arch::stamp_of(frame) != 0) outermost = &frame;
    });
  }
  if (outermost != nullptr) write_crash(arch::info_beside(*outermost), *outermost, arch::stamp_of(*outermost), true);
}

// The shim's locks may be held after work that was given up, so the thread then stays busy and takes no more.
void attempt(FunctionRef<> work) {
  if (!try_last_work(work)) set_busy(true);
}

}  // namespace

void note_handled_signal(const siginfo_t& info, ucontext_t& context) {
  has_run_a_handler = true;
  arch::stamp(context, now());
  if (info.si_code <= 0) return;
  last_handled_fault = {arch::instruction_pointer(context), arch::stack_pointer(context), address(info.si_addr),
                        info.si_signo, info.si_code};
}

void record_fatal_signal(int signal, const siginfo_t* info, const ucontext_t* context) {
  if (!is_own_session() || !become_recorder()) return;
  const format::Time time = now();
  if (context != nullptr && !crash_state.is_recorded) {
    attempt([&] { record_unfinished_handler(*context); });
    if (!crash_state.is_recorded) attempt([&] { write_crash(*info, *context, time, false); });
  }
  attempt([&] { end_session(format::End::signalled, signal); });
}

[[gnu::noinline]] void record_crash_at_exit() {
  if ((!has_run_a_handler && crash_state.recorder == 0) || !is_own_session()) return;
  const KeepErrno keep;
  if (!become_recorder()) return;
  if (!crash_state.is_recorded) {
    arch::with_own_registers([](const Registers& own) {
      attempt([&] {
        ucontext_t caller{};
        arch::start_in_caller(caller, own);
        record_unfinished_handler(caller);
      });
    });
  }
  crash_state.recorder = 0;
}

void prepare_to_raise(int signal) {
  if (!default_stub_lacks_room(signal)) return;
  record_crash_at_exit();
  restore_default_action(signal);
}

}  // namespace cudatrace::shim
