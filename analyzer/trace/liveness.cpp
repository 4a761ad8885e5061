#include "analyzer/trace/liveness.h"

#include <fmt/core.h>

#include <chrono>
#include <fstream>
#include <string>

#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

std::string first_line_of(const std::string& path) {
  std::string line;
  std::getline(std::ifstream(path), line);
  return line;
}

// Whether that very process is alive on this machine: the same boot, pid and start.
bool still_runs(const ProcessRecord& process) {
  static const std::string boot = first_line_of("/proc/sys/kernel/random/boot_id");
  if (boot.empty() || trimmed(process.boot) != boot) return false;
  // The program's name may hold spaces and brackets, so fields are counted from its end: the state is the third.
  const std::string status = first_line_of(fmt::format("/proc/{}/stat", process.pid));
  const size_t name_end = status.rfind(") ");
  if (name_end == std::string::npos) return false;
  const auto fields = split(std::string_view(status).substr(name_end + 2), ' ');
  constexpr size_t kStartTicks = 22 - 3;
  return fields.size() > kStartTicks && fields[0] != "Z" && fields[kStartTicks] == std::to_string(process.start_ticks);
}

}  // namespace

std::optional<Time> seen_running(const Trace& trace) {
  if (trace.status.end != format::End::unknown) return std::nullopt;
  const auto fact = std::ranges::find(trace.host_facts, kStillRunningFact, &HostFact::name);
  if (fact != trace.host_facts.end()) return fact->time;
  if (!still_runs(trace.process)) return std::nullopt;
  return std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
}

}  // namespace cudatrace
