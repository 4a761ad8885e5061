#include "analyzer/model/process/coverage.h"

namespace cudatrace {

// A context that is current with no cuInit in the trace was made before the trace. A shim that is attached and finds
// CUDA started dates that start to the attach, which precedes the trace.
bool Coverage::began_before_cuda() const {
  const Trace& trace = process_->trace();
  if (trace.process.has(ProcessRecord::kAttached)) return trace.status.init_time > trace.process.time;
  return trace.status.init_time != 0 ||
         std::ranges::none_of(trace.calls, [](const Call& call) { return call.context != 0; });
}

bool Coverage::all_allocations() const {
  return began_before_cuda() && process_->trace().dropped(format::Dropped::live_objects) == 0;
}

bool Coverage::all_frees() const {
  return began_before_cuda() && process_->trace().dropped(format::Dropped::ended_objects) == 0;
}

bool Coverage::all_calls_between(Time from, Time to) const {
  return (from >= process_->trace().process.time || began_before_cuda()) && !process_->has_gap_between(from, to);
}

bool Coverage::runtime_refusals() const {
  const format::CuptiState cupti = process_->trace().status.cupti;
  return cupti == format::CuptiState::active ||
         (cupti == format::CuptiState::not_needed && !process_->trace().process.has(ProcessRecord::kAttached));
}

bool Coverage::lacks_driver_log() const { return process_->trace().driver && process_->trace().driver->has_log == 0; }

bool Coverage::outcome_of_each_launch() const { return process_->trace().process.has(ProcessRecord::kSync); }

}  // namespace cudatrace
