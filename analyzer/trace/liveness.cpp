#include "analyzer/trace/liveness.h"

#include <algorithm>
#include <chrono>

#include "analyzer/trace/live_file.h"

namespace cudatrace {
namespace {

template <class Clock>
uint64_t time_on() {
  return std::chrono::nanoseconds(Clock::now().time_since_epoch()).count();
}

// The allowance covers a slow server, and hosts whose clocks differ.
bool has_fresh_heartbeat(const format::Status& status) {
  const uint64_t now = time_on<std::chrono::system_clock>();
  return std::max(now, status.heartbeat_ns) - std::min(now, status.heartbeat_ns) < 5 * format::kHeartbeat;
}

}  // namespace

std::optional<Time> seen_running(const Trace& trace) {
  if (trace.status.end != format::End::unknown) return std::nullopt;
  const auto fact = std::ranges::find(trace.host_facts, kStillRunningFact, &HostFact::name);
  const bool was_bundled_alive = fact != trace.host_facts.end();
  const bool runs_elsewhere = trace.is_stale && !is_of_this_boot(trace.process) && has_fresh_heartbeat(trace.status);
  if (!was_bundled_alive && !runs_elsewhere && !still_runs(trace.process)) return std::nullopt;
  if (trace.is_stale) return std::max(trace.status.copied, trace.last_time);
  return was_bundled_alive ? fact->time : time_on<std::chrono::steady_clock>();
}

}  // namespace cudatrace
