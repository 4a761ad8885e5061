#include "analyzer/attach/attach.h"

#include <unistd.h>

#include <algorithm>
#include <optional>
#include <set>
#include <thread>
#include <vector>

#include "analyzer/attach/procfs.h"
#include "analyzer/attach/remote_call.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/attach/shim_system_calls.h"
#include "analyzer/attach/standstill.h"
#include "analyzer/attach/tracer.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

[[noreturn]] void throw_unknown_filter(pid_t pid) {
  throw InputError(
      "process {} has a seccomp filter of its own, which might kill it for loading the shim. It runs on unchanged. "
      "Root can read the filter, if it is under none itself: use sudo, or for a container nsenter from the host",
      pid);
}

void check_reachable(pid_t pid) {
  if (procfs::is_in_other_namespace(pid, "mnt") || procfs::is_in_other_namespace(pid, "pid")) {
    const std::string pids = procfs::status(pid, "NSpid");
    throw InputError(
        "process {} is in another mount or pid namespace, such as a container's; install cudatrace there, enter it "
        "(docker exec, or nsenter -m -p -t {}) and run: cudatrace attach {}",
        pid, pid, pids.empty() ? "PID" : pids.substr(pids.rfind('\t') + 1));
  }
  if (contains(procfs::status(pid, "x86_Thread_features"), "shstk")) {
    throw InputError("process {} has a shadow stack, which rules out borrowing a thread; {}", pid, kOtherWay);
  }
  if (procfs::is_32_bit(pid)) throw InputError("process {} is a 32-bit program, which the shim cannot enter", pid);
  for (const pid_t thread : procfs::threads(pid)) {
    if (procfs::status(thread, "State").starts_with('t'))
      throw InputError("{}", procfs::why_tracing_is_refused(thread));
    if (!seccomp::can_be_known(thread)) throw_unknown_filter(pid);
  }
}

// Each thread has its own filters, and the shim will run on any of them. Those of a thread that was left asleep may be
// unreadable, and are then taken to be those of a held thread that has as many.
void check_filters(Tracer& tracer) {
#define CUDATRACE_NUMBER(name) SYS_##name,
#define CUDATRACE_NAME(name) #name,
  const std::vector<long> calls{CUDATRACE_SHIM_SYSTEM_CALLS(CUDATRACE_NUMBER)};
  const std::vector<const char*> names{CUDATRACE_SHIM_SYSTEM_CALLS(CUDATRACE_NAME)};
#undef CUDATRACE_NUMBER
#undef CUDATRACE_NAME
  const pid_t pid = tracer.space().pid();
  const auto count_of = [](pid_t id) { return procfs::status(id, "Seccomp") + procfs::status(id, "Seccomp_filters"); };
  std::set<std::string> harmless_counts;
  for (const auto& [id, thread] : tracer.held()) {
    if (const std::optional<size_t> fatal = seccomp::first_fatal_call(id, calls)) {
      throw InputError(
          "process {} has a seccomp filter that may kill it for {}, a system call that recording needs. It runs on "
          "unchanged. To see where it is: cudatrace report {}",
          pid, names[*fatal], pid);
    }
    harmless_counts.insert(count_of(id));
  }
  for (const pid_t id : procfs::threads(pid)) {
    if (!harmless_counts.contains(count_of(id)) && seccomp::first_fatal_call(id, calls)) throw_unknown_filter(pid);
  }
}

// Returns the complaint, which is empty once the process is recording.
std::string load_at_safe_point(Tracer& tracer, const AttachRequest& request) {
  constexpr std::chrono::milliseconds kBetweenAttempts(20);
  const pid_t pid = tracer.space().pid();
  if (!procfs::mapped_trace(pid).empty()) return {};  // Another command came first.
  check_reachable(pid);
  SafePoints safe_points(tracer.space());
  bool had_sleepers = false;
  for (const Deadline deadline = deadline_in(request.patience); !has_passed(deadline) && !tracer.is_dismissed();
       std::this_thread::sleep_for(kBetweenAttempts)) {
    if (procfs::threads(pid).empty()) throw InputError("process {} has ended", pid);
    Standstill standstill(tracer, safe_points);
    Tracee* host = standstill.find_host(deadline);
    had_sleepers = had_sleepers || standstill.has_sleepers();
    if (host == nullptr) continue;
    check_filters(tracer);
    if (const auto complaint = load_shim(tracer, standstill, *host, request)) return *complaint;
  }
  throw InputError(
      "process {0} came to no safe point in time: it stayed in {1}the loader, a fork, an allocator or a signal "
      "handler. It runs on unchanged. To see where it is: cudatrace report {0}",
      pid, had_sleepers ? "a system call that a stop might disturb, such as a blocked write, or in " : "");
}

[[noreturn]] void throw_complaint(pid_t pid, const std::string& complaint) {
  if (contains(complaint, "version `GLIBC_")) {
    throw InputError(
        "the glibc of process {} is too old for this build of the shim ({}); use cudatrace's release "
        "archive, which is built for old systems, or build it on that system",
        pid, complaint);
  }
  if (contains(complaint, "cannot open shared object file")) {
    throw InputError("process {} cannot read the shim ({}); install cudatrace where its user can", pid, complaint);
  }
  throw InputError("process {} cannot record: {}", pid, complaint);
}

}  // namespace

Attachment attach(const AttachRequest& request) {
  const pid_t pid = procfs::process_of(request.pid);
  if (const std::string trace = procfs::mapped_trace(pid); !trace.empty()) {
    return {procfs::reachable_path(pid, trace), true};
  }
  if (pid == getpid()) throw InputError("process {} is this command itself", pid);
  TracerProcess helper(pid, request.patience,
                       [&](Tracer& tracer) { tracer.answer(load_at_safe_point(tracer, request)); });
  if (const std::string complaint = helper.answer(); !complaint.empty()) throw_complaint(pid, complaint);
  return {procfs::mapped_trace(pid)};
}

}  // namespace cudatrace
