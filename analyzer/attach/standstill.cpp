#include "analyzer/attach/standstill.h"

#include <sys/syscall.h>

#include <algorithm>
#include <thread>
#include <vector>

#include "analyzer/attach/procfs.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/support/error.h"

namespace cudatrace {
namespace {

[[noreturn]] void throw_suspended(pid_t pid) {
  throw InputError("process {0} is stopped; let it go on first, with: kill -CONT {0}", pid);
}

}  // namespace

Tracee* Standstill::find_host(Deadline deadline) {
  constexpr int kLooks = 20;
  constexpr std::chrono::microseconds kBetweenLooks(300);
  std::map<pid_t, Safety> safety;
  const auto is_safe = [](const auto& entry) { return entry.second == Safety::safe; };
  for (int look = 1; look <= kLooks && !has_passed(deadline); ++look) {
    if (look > 1) std::this_thread::sleep_for(kBetweenLooks);
    tracer_.let_go();
    if (!hold_all(deadline)) continue;
    tracer_.space().refresh();
    for (const auto& [id, thread] : tracer_.held()) {
      if (!safety.contains(id)) safety[id] = safety_of(thread);
    }
    if (std::ranges::all_of(safety, is_safe) || look == kLooks) return choose_host(safety);
    for (const auto& entry : safety) {
      if (!is_safe(entry)) tracer_.release(entry.first);
    }
    std::erase_if(safety, [&](const auto& entry) { return !is_safe(entry); });
  }
  return nullptr;
}

void Standstill::hold_those_that_woke() try {
  for (const auto& [id, sleeper] : std::map(sleepers_)) {
    if (sleeper.has_run() && hold_or_leave_asleep(id) && tracer_.held().contains(id)) sleepers_.erase(id);
  }
} catch (const InputError&) {
  sleepers_.clear();  // It is too late to refuse, since the loading has begun.
}

void Standstill::release_all_but(const Tracee& host) {
  sleepers_.clear();
  tracer_.release_all_but(host.id());
}

// A thread that still runs may start another, so this ends only when a listing shows no new one.
bool Standstill::hold_all(Deadline deadline) {
  sleepers_.clear();
  for (bool found_new = true; found_new;) {
    found_new = false;
    for (const pid_t id : procfs::threads(tracer_.space().pid())) {
      if (tracer_.held().contains(id) || sleepers_.contains(id)) continue;
      if (!hold_or_leave_asleep(id) || has_passed(deadline)) return false;
      found_new = true;
    }
  }
  return true;
}

bool Standstill::hold_or_leave_asleep(pid_t thread) {
  const std::optional<Sleeper> sleeper = Sleeper::find(thread);
  if (!sleeper) return hold(thread) != nullptr || !procfs::is_alive(thread);
  if (procfs::status(thread, "State").starts_with('T')) throw_suspended(tracer_.space().pid());
  if (const std::optional<Wait> wait = wait_of(thread, *sleeper)) {
    const std::optional<Timeout>& timeout = wait->timeout;
    if (!timeout || (timeout->is_resumed && seccomp::allows(thread, SYS_restart_syscall))) {
      if (!sleeper->has_run() && hold(thread) != nullptr) return true;
    } else if (timeout->milliseconds_argument >= 0) {
      // libc's wrappers return straight after the call, but code that makes it inline may use the register again.
      const bool is_wrapped = safe_points_.is_in_libc(sleeper->unwind(tracer_.space()));
      if (is_wrapped && hold_in_timed_wait(thread, *sleeper, *timeout, true) != nullptr) return true;
    }
  }
  sleepers_.insert_or_assign(thread, *sleeper);
  return true;
}

Tracee* Standstill::hold(pid_t thread) {
  Tracee* tracee = tracer_.hold(thread);
  if (tracee != nullptr && tracee->is_suspended()) throw_suspended(tracer_.space().pid());
  return tracee;
}

Tracee* Standstill::hold_in_timed_wait(pid_t thread, const Sleeper& sleeper, const Timeout& timeout,
                                       bool may_change_argument) {
  const auto start = sleeper.asleep_since();
  Tracee* tracee = start && !sleeper.has_run() ? hold(thread) : nullptr;
  if (tracee != nullptr && sleeper.woke_only_to_stop(1 + tracee->stops_at_calls())) {
    tracee->keep_timeout({timeout, *start + timeout.length, may_change_argument});
  }
  return tracee;
}

std::optional<Wait> Standstill::wait_of(pid_t thread, const Sleeper& sleeper) {
  const bool is_interruptible = procfs::status(thread, "State").starts_with('S');
  return is_interruptible && sleeper.call() ? as_wait(tracer_.space(), thread, *sleeper.call()) : std::nullopt;
}

Safety Standstill::safety_of(const Tracee& thread) {
  AddressSpace& space = tracer_.space();
  const machine::Registers& registers = thread.registers();
  const Safety safety =
      safe_points_.judge(space.unwind(machine::frame_registers(registers)), machine::system_call(registers));
  // A thread that a runtime started without glibc cannot run glibc's code.
  const bool is_foreign = !machine::is_thread_pointer(space, machine::thread_pointer(space, registers));
  return safety == Safety::safe && (is_foreign || !machine::Trampoline::can_borrow(registers)) ? Safety::unsafe
                                                                                               : safety;
}

// A thread in any other timed wait is the last resort, because it has to stay traced until that wait ends.
Tracee* Standstill::choose_host(const std::map<pid_t, Safety>& held) {
  std::vector<pid_t> last_resorts;
  for (const auto& [id, sleeper] : sleepers_) {
    const Safety safety = safe_points_.judge(sleeper.unwind(tracer_.space()), sleeper.call());
    if (safety == Safety::forbids) return nullptr;
    if (safety == Safety::safe) last_resorts.push_back(id);
  }
  if (std::ranges::any_of(held, [](const auto& entry) { return entry.second == Safety::forbids; })) return nullptr;
  for (const auto& [id, safety] : held) {
    if (safety == Safety::safe) return &tracer_.held().at(id);
  }
  for (const pid_t id : last_resorts) {
    const Sleeper sleeper = sleepers_.at(id);
    const std::optional<Wait> wait = wait_of(id, sleeper);
    Tracee* host = wait && wait->timeout ? hold_in_timed_wait(id, sleeper, *wait->timeout, false) : nullptr;
    if (host == nullptr) continue;
    sleepers_.erase(id);
    return safety_of(*host) == Safety::safe ? host : nullptr;
  }
  return nullptr;
}

}  // namespace cudatrace
