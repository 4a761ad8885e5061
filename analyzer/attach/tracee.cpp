#include "analyzer/attach/tracee.h"

#include <sys/ptrace.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <utility>

#include "analyzer/attach/procfs.h"
#include "analyzer/attach/ptrace.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/attach/transfers.h"
#include "analyzer/support/error.h"

namespace cudatrace {
namespace {

constexpr int kSystemCallTrap = SIGTRAP | 0x80;
// This is PTRACE_EVENT_STOP, which the headers of glibc 2.17 lack.
constexpr int kStopEvent = 128;

}  // namespace

void wait_for_any_tracee() {
  constexpr timespec kLongestNap{.tv_nsec = 5'000'000};
  sigset_t child;
  sigemptyset(&child);
  sigaddset(&child, SIGCHLD);
  sigtimedwait(&child, nullptr, &kLongestNap);
}

Tracee::Tracee(const AddressSpace& space, pid_t thread) : space_(space), id_(thread) {
  machine::check_that_stops_are_harmless();
  if (request_ptrace(PTRACE_SEIZE, id_, 0, PTRACE_O_TRACESYSGOOD)) return;
  // A thread that is ending is refused in the same words as one that may not be traced.
  if (errno != ESRCH && procfs::is_alive(id_)) {
    throw InputError("{}", procfs::why_tracing_is_refused(id_));
  }
  state_ = State::ended;
}

bool Tracee::stop(Deadline deadline) {
  while (!has_ended()) {
    // Any other kind of stop uses up the request.
    request_ptrace(PTRACE_INTERRUPT, id_);
    if (state_ == State::stopped) step();
    const Event event = wait(deadline);
    if (event == Event::timed_out) return false;
    if (has_ended() || !machine::settle(space_, *this, event == Event::stopped)) continue;
    // A stop makes a few calls fail, epoll_wait among them, and a program that handles no signals does not expect it.
    // Others go on through restart_syscall, which a seccomp filter may kill for.
    auto call = machine::system_call(registers_);
    const bool has_failed = call && call->result == -EINTR && call->number != SYS_close;
    if (!is_suspended_ && (has_failed || (call && call->is_resumed() && !seccomp::allows(id_, SYS_restart_syscall)))) {
      call->result = machine::kRepeatUnlessHandled;
      set_registers(machine::with_system_call(registers_, *call));
    }
    return true;
  }
  return false;
}

void Tracee::step() {
  request_ptrace(PTRACE_SYSCALL, id_, 0, std::exchange(signal_, 0));
  state_ = State::running;
}

Tracee::Event Tracee::wait(Deadline deadline) {
  for (int status = 0;; wait_for_any_tracee()) {
    const pid_t changed = waitpid(id_, &status, __WALL | WNOHANG);
    if (changed > 0 && WIFSTOPPED(status)) return note_stop(status);
    if (changed != 0) break;
    if (has_passed(deadline)) return Event::timed_out;
  }
  state_ = State::ended;
  return Event::ended;
}

Tracee::Event Tracee::note_stop(int status) {
  const bool is_at_call = WSTOPSIG(status) == kSystemCallTrap;
  state_ = machine::read_registers(id_, is_at_call, registers_) ? State::stopped : State::ended;
  if (has_ended()) return Event::ended;
  if (status >> 16 == kStopEvent) {
    is_suspended_ = WSTOPSIG(status) != SIGTRAP;
    return Event::stopped;
  }
  if (is_at_call) {
    ++stops_at_calls_;
    return Event::system_call;
  }
  signal_ = WSTOPSIG(status);
  return Event::signal;
}

bool Tracee::let_go() {
  const Deadline at_once = deadline_in({});
  if (state_ == State::running && !final_registers_) stop(at_once);
  if (state_ == State::stopped && !final_registers_) {
    final_registers_ = registers_;
    carry_on();
  }
  while (state_ == State::running) {
    if (is_inside_call_ && is_time_up()) request_ptrace(PTRACE_INTERRUPT, id_);
    const Event event = final_registers_ ? wait(at_once) : Event::timed_out;
    if (event == Event::timed_out) return false;
    carry_on_after(event);
  }
  if (state_ == State::stopped && set_registers(*final_registers_)) request_ptrace(PTRACE_DETACH, id_, 0, signal_);
  return true;
}

bool Tracee::has_handler_to_run() const { return signal_ != 0 && procfs::has_bit(id_, "SigCgt", signal_ - 1); }

// Starts the call that does what is left of the program's, if the kernel would not do that by itself.
void Tracee::carry_on() {
  std::optional<machine::SystemCall> call = machine::system_call(*final_registers_);
  if (!call || would_be_interrupted() || !machine::runs_native_code(registers_)) return;
  std::optional<machine::SystemCall> rest;
  if (!call->is_interrupted()) {
    timeout_.reset();
    rest = rest_of_transfer(space_, id_, *call);
  } else if (!timeout_ || call->is_resumed()) {
    return;
  } else if (timeout_->may_change_argument) {
    const auto left = std::chrono::ceil<std::chrono::milliseconds>(timeout_->end - std::chrono::steady_clock::now());
    call->arguments.at(timeout_->timeout.milliseconds_argument) = std::max<int64_t>(left.count(), 0);
    final_registers_ = machine::with_system_call(*final_registers_, *call);
  } else {
    rest = call;
  }
  if (!rest || (rest->number != call->number && !seccomp::allows(id_, rest->number))) return;
  if (set_registers(machine::about_to_call(*final_registers_, *rest))) step();
}

// The thread is left stopped once the program's call is over.
void Tracee::carry_on_after(Event event) {
  if (event == Event::ended || would_be_interrupted()) return;
  if (event == Event::system_call) is_inside_call_ = !is_inside_call_;
  if (event != Event::system_call || is_inside_call_) return step();

  const machine::SystemCall rest = machine::system_call(registers_).value();
  machine::SystemCall call = machine::system_call(*final_registers_).value();
  const bool is_interrupted = rest.is_interrupted() || rest.result == -EINTR;
  if (is_interrupted && !is_time_up()) return carry_on();
  if (timeout_) {
    call.result = is_interrupted ? timeout_->timeout.result : rest.result;
  } else {
    call.result += std::max(rest.result, 0L);
  }
  final_registers_ = machine::with_system_call(*final_registers_, call);
  if (rest.result > 0) carry_on();
}

bool Tracee::set_registers(const machine::Registers& registers) {
  return machine::write_registers(id_, registers_, registers, has_handler_to_run());
}

bool Tracee::write(uint64_t address, std::string_view words) const {
  for (size_t at = 0; at < words.size(); at += sizeof(uint64_t)) {
    uint64_t word = 0;
    words.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    if (!request_ptrace(PTRACE_POKEDATA, id_, address + at, word)) return false;
  }
  return true;
}

}  // namespace cudatrace
