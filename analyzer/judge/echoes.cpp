#include "analyzer/judge/echoes.h"

#include "analyzer/model/failures/failures.h"
#include "analyzer/model/host/startup.h"
#include "analyzer/model/process/calls.h"

namespace cudatrace {
namespace {

using IncidentIndex = std::optional<size_t>;

// Null is a proper value for a stream or a context.
bool needs_a_value(const Column& column) {
  return column.form == Function::kHandle && column.type != "CUstream" && column.type != "cudaStream_t" &&
         column.type != "CUcontext";
}

class IncidentGrouper {
 public:
  IncidentGrouper(const Process& process, const Aftermath& aftermath)
      : process_(&process), aftermath_(&aftermath), captures_(process.objects().of_kind(ObjectKind::capture)) {
    incidents_.reserve(cuda_failures(process).size());
  }

  void see(const Failure& failure) {
    const IndexAndSpread source = source_of(failure);
    const size_t index = source.index.value_or(incidents_.size());
    if (!source.index) incidents_.push_back({.first = &failure});
    Incident& incident = incidents_[index];
    if (!failure.absorbed || incident.last == nullptr) incident.last = &failure;
    incident.echoes += source.index ? failure.count : 0;
    incident.spread = incident.spread || source.spread;
    if (source.index && is_last_error(failure)) incident.noticed = &failure;
    remember(failure, index);
  }

  std::vector<Incident> finish() { return std::move(incidents_); }

 private:
  struct IndexAndSpread {
    IncidentIndex index;
    bool spread = false;
  };

  bool is_last_error(const Failure& failure) const { return failure.call->effect() == Effect::last_error; }
  const Failure& first_of(size_t index) const { return *incidents_[index].first; }

  IndexAndSpread source_of(const Failure& failure) const {
    if (failure.call->is_driver() || failure.call->is_runtime()) {
      if (follows_fault(failure)) return {fault_};
      if (follows_startup(failure)) return {startup_};
    }
    if (failure.absorbed) return {};
    if (is_last_error(failure)) return {last_error_source(failure)};
    if (follows_broken_capture(failure)) return {capture_, true};
    const IncidentIndex maker = maker_of_null_handle(failure);
    return {maker, maker.has_value()};
  }

  bool follows_fault(const Failure& failure) const {
    if (!fault_) return false;
    const Failure& fault = first_of(*fault_);
    const bool nothing_ran_since = process_->last_launch() <= fault.end;
    return failure.result == fault.result || nothing_ran_since;
  }

  bool follows_startup(const Failure& failure) const {
    const format::Status& status = process_->trace().status;
    const bool started_since = startup_ && status.init_time > first_of(*startup_).time;
    return startup_ && (!started_since || failure.time < status.init_time);
  }

  // Only a runtime call leaves its error in the slot, but under a static runtime only its driver call may be known.
  IncidentIndex last_error_source(const Failure& failure) const {
    if (const size_t* same = find_id(by_thread_and_result_, {failure.thread, failure.result})) return *same;
    const size_t* any = find_id(untranslated_by_thread_, failure.thread);
    return any != nullptr ? IncidentIndex(*any) : std::nullopt;
  }

  // The last one to have begun by then.
  const Object* capture_at(Time time) const {
    const auto next =
        std::ranges::upper_bound(captures_, time, {}, [](const Object* capture) { return capture->created.time; });
    return next == captures_.begin() ? nullptr : *std::prev(next);
  }

  bool follows_broken_capture(const Failure& failure) const {
    if (!capture_ || !result::is_capture(failure.result)) return false;
    const Failure& breaker = first_of(*capture_);
    return (failure.result == result::kCaptureInvalidated || result::is_capture(breaker.result)) &&
           capture_at(breaker.time) == capture_at(failure.time);
  }

  // Any failed call in a capturing stream invalidates the capture, but a call that capture forbids is the surer cause.
  bool may_break_capture(const Failure& failure) const {
    if (result::is_capture(failure.result)) return true;
    const Object* capture = capture_at(failure.time);
    if (capture == nullptr || !is_alive(*capture, failure.time)) return false;
    const bool already_broken = capture_ && capture_at(first_of(*capture_).time) == capture;
    return !already_broken && aftermath_->effect(failure) != Effect::probe &&
           failure.innermost().arg_of_type({"CUstream", "cudaStream_t"});
  }

  IncidentIndex maker_of_null_handle(const Failure& failure) const {
    if (failed_makers_.empty()) return std::nullopt;
    for (const Column& column : failure.call->info->columns) {
      if (column.is_output || !needs_a_value(column) || failure.call->arg(column.name) != 0) continue;
      if (const size_t* maker = find_id(failed_makers_, column.type)) return *maker;
    }
    return std::nullopt;
  }

  void remember(const Failure& failure, size_t index) {
    const bool is_new = incidents_[index].first == &failure;
    const bool is_cuda = failure.result.is_cuda() && !failure.is<PoolRefusal>();
    if (is_new && is_cuda && result::is_sticky(failure.result)) fault_ = index;
    if (failure.absorbed || is_last_error(failure) || !is_cuda) return;
    if (is_new && is_startup_failure(failure, failure.call->effect())) startup_ = index;
    if (is_new && may_break_capture(failure)) capture_ = index;
    by_thread_and_result_[{failure.thread, failure.result}] = index;
    if (failure.runtime == nullptr) untranslated_by_thread_[failure.thread] = index;
    for (const Column& column : failure.call->info->columns) {
      if (column.is_output && needs_a_value(column)) failed_makers_[column.type] = index;
    }
  }

  const Process* process_;
  const Aftermath* aftermath_;
  std::vector<const Object*> captures_;
  std::vector<Incident> incidents_;
  IncidentIndex fault_;
  IncidentIndex startup_;
  IncidentIndex capture_;  // what broke the latest capture, or may have
  std::map<std::pair<uint32_t, int>, size_t> by_thread_and_result_;
  std::map<uint32_t, size_t> untranslated_by_thread_;
  std::map<std::string_view, size_t> failed_makers_;  // by the type of handle that they did not give
};

}  // namespace

bool is_startup_failure(const Failure& failure, Effect kind) {
  using namespace result;
  const Trace& trace = failure.process->trace();
  const bool inherited = inherited_cuda(*failure.process);
  if (failure.has_result(kNotInitialized) && !starts_driver(failure.innermost())) return inherited;
  if (trace.status.init_time != 0 && trace.status.init_time <= failure.end && !inherited) return false;
  return kind == Effect::init || failure.is<FailedStart>() || starts_driver(failure.innermost()) ||
         is_mps(failure.result) ||
         failure.has_result(
             {kStubLibrary, kInsufficientDriver, kNoDevice, kSystemNotReady, kDriverMismatch, kCompatNotSupported});
}

std::vector<Incident> group_incidents(const Process& process, const Aftermath& aftermath) {
  IncidentGrouper grouper(process, aftermath);
  for (const Failure& failure : cuda_failures(process)) grouper.see(failure);
  std::vector<Incident> incidents = grouper.finish();
  for (const Failure& failure : other_failures(process)) {
    const auto later =
        std::ranges::upper_bound(incidents, failure.time, {}, [](const Incident& it) { return it.first->time; });
    incidents.insert(later, {&failure, &failure});
  }
  return incidents;
}

}  // namespace cudatrace
