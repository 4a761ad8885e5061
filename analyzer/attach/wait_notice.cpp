#include "analyzer/attach/wait_notice.h"

#include <fmt/core.h>
#include <sys/prctl.h>
#include <unistd.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <thread>

#include "analyzer/attach/procfs.h"
#include "analyzer/judge/diagnose.h"
#include "analyzer/run/helper.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/entries.h"
#include "analyzer/trace/walk.h"

namespace cudatrace {
namespace {

constexpr std::chrono::nanoseconds kWorthANotice = std::chrono::minutes(1);

// The calls are not decoded, which makes this cheap. A buffered trace shows the calls as they were when it was copied.
std::chrono::nanoseconds longest_wait_in(const std::string& path) try {
  const File file(path);
  check_trace_header(file.bytes(), path);
  const auto now = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch());
  auto oldest = now;
  auto seen = now;
  Damage damage;
  for (const Block& block : blocks_of(file.bytes(), damage)) {
    if (block.header.ring != 0) continue;
    walk_block(block, damage, [&](const Record& record) {
      if (record.type == format::RecordType::status && record.as<format::Status>().copied != 0) {
        seen = std::chrono::nanoseconds(record.as<format::Status>().copied);
      }
      if (record.type != format::RecordType::thread || record.as<format::Thread>().thread == 0) return;
      for (const format::PendingCall& call : ThreadRecord{record.as<format::Thread>()}.pending()) {
        if (call.start != 0) oldest = std::min(oldest, std::chrono::nanoseconds(call.start));
      }
    });
  }
  return seen - std::min(seen, oldest);
} catch (const InputError&) {
  return {};
}

std::string what_is_waited_for(const std::vector<std::string>& traces) {
  constexpr const char* kUnexplained = "a CUDA call has not returned";
  try {
    Symbolizer symbolizer;
    const Report report = diagnose(find_traces(traces), symbolizer);
    return report.findings.empty() ? kUnexplained : report.findings.front().summary;
  } catch (const InputError&) {
    return kUnexplained;
  }
}

// No call can have lasted a minute until the oldest that is now in progress has, so this looks about once a minute.
void watch_for_long_wait(pid_t run) {
  for (std::chrono::nanoseconds longest{};;) {
    std::this_thread::sleep_for(kWorthANotice - longest);
    longest = {};
    pid_t waiter = 0;
    std::vector<std::string> traces;
    for (const pid_t pid : procfs::descendants(run)) {
      const std::string trace = procfs::mapped_trace(pid);
      if (trace.empty()) continue;
      const auto wait = longest_wait_in(traces.emplace_back(procfs::reachable_path(pid, trace)));
      if (wait > longest) waiter = pid;
      longest = std::max(longest, wait);
    }
    if (longest < kWorthANotice) continue;
    const std::string notice = fmt::format(
        "cudatrace: the program has waited for a minute: {}.\n"
        "cudatrace: it is left to run. For the report, in another terminal: cudatrace report {}\n",
        printable(what_is_waited_for(traces)), waiter);
    [[maybe_unused]] const ssize_t written = write(STDERR_FILENO, notice.data(), notice.size());
    return;
  }
}

}  // namespace

WaitNotice::WaitNotice()
    : helper_(start_helper("wait-watcher", {STDERR_FILENO}, [run = getpid()] {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (getppid() == run) watch_for_long_wait(run);
        // It must not end by itself: where SIGCHLD is ignored, its pid could pass to a stranger before it is killed.
        while (getppid() == run) pause();
      })) {}

WaitNotice::~WaitNotice() { end_helper(helper_); }

}  // namespace cudatrace
