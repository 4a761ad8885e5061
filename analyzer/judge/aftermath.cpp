#include "analyzer/judge/aftermath.h"

#include <algorithm>

#include "analyzer/model/failures/failures.h"
#include "analyzer/model/host/machine.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

// How long a program may take from an error to its exit. Python prints a traceback and takes its modules down.
constexpr Time kNativeShutdown = kSecond;
constexpr Time kPythonShutdown = 5 * kSecond;
// The shim asks NVML between a failure and the return to the program.
constexpr Time kNvmlDelay = 2 * kSecond;
// A handler that falls back to something else acts sooner than this.
constexpr Time kPause = kSecond;

}  // namespace

Aftermath::Aftermath(const Process& process)
    : process_(&process),
      ending_(ending_of(process)),
      is_interpreted_(runs_python(process)),
      shutdown_time_((is_interpreted_ ? kPythonShutdown : kNativeShutdown) +
                     (process.host_fact("nvml") ? kNvmlDelay : 0)) {
  for (const auto& [id, binary] : process.trace().binaries) {
    if (!nvidia_library_name(binary.path).empty()) libraries_.insert(&binary);
  }
  if (cuda_failures(process).empty()) return;
  for (const Call& call : process.trace().calls) {
    if (call.succeeded() && (call.parent == nullptr || call.parent->succeeded())) index_success(call);
  }
}

void Aftermath::index_success(const Call& call) {
  using enum Effect;
  const Effect effect = call.effect();
  if (effect == wait || (effect == transfer && call.is(Trait::drains))) last_wait_ = call.start;
  const bool is_work = effect == launch || effect == graph_launch || effect == allocate || effect == transfer;
  const bool is_setup = effect == load || effect == lookup || effect == compile || effect == create ||
                        ((effect == init || effect == device) && call.is_driver() && !call.is(Trait::query));
  if ((!is_work && !is_setup) || callers_of(call.stack).is_in_exit) return;
  (is_work ? last_work_ : last_setup_) = call.start;
  if (is_work) work_by_thread_[call.thread].push_back(call.start);
  if (is_setup) last_setup_by_thread_[call.thread] = call.start;
}

bool Aftermath::ended_soon_after(const Failure& failure) const {
  return ending_.time - std::min(ending_.time, failure.end) <= shutdown_time_;
}

Effect Aftermath::effect(const Failure& failure) const {
  const auto [entry, fresh] = effects_.try_emplace({failure.call->function, failure.stack});
  if (fresh) entry->second = failure.effect();
  return entry->second;
}

const Aftermath::Callers& Aftermath::callers_of(Id stack) const {
  const auto [entry, fresh] = callers_.try_emplace(stack);
  if (!fresh) return entry->second;
  const std::vector<const Binary*> binaries = process_->stacks().binaries(stack);
  const auto role = [](const Binary* binary) { return role_of({.binary = std::string(binary->path)}); };
  const auto caller =
      std::ranges::find_if(binaries, [&](const Binary* it) { return role(it) != FrameRole::cuda_runtime; });
  const auto is_innermost_cudart = [&](const format::Runtime& runtime) {
    return runtime.is_cudart != 0 && !binaries.empty() && runtime.binary == binaries.front()->id;
  };
  return entry->second = {
             .has_library = std::ranges::any_of(binaries, [&](const Binary* it) { return libraries_.contains(it); }),
             .starts_in_framework = caller != binaries.end() && role(*caller) == FrameRole::framework,
             .starts_in_runtime = std::ranges::any_of(process_->trace().runtimes, is_innermost_cudart),
             .is_in_exit = process_->stacks().is_in_exit(stack)};
}

bool Aftermath::is_in_exit(const Failure& failure) const {
  return failure.has_result(result::kDeinitialized) || callers_of(failure.stack).is_in_exit;
}

bool Aftermath::is_inside_library(const Failure& failure) const { return callers_of(failure.stack).has_library; }

bool Aftermath::is_by_framework(const Failure& failure) const {
  return is_inside_library(failure) || callers_of(failure.stack).starts_in_framework;
}

bool Aftermath::came_through_runtime(const Failure& failure) const {
  if (!failure.call->is_driver()) return failure.call->is_runtime();
  return failure.call->outer != 0 || callers_of(failure.stack).starts_in_runtime;
}

bool Aftermath::is_runtimes_clean_up(const Failure& failure) const {
  const Call& call = *failure.call;
  const bool unloads = call.info->kind == ObjectKind::module || call.info->kind == ObjectKind::library;
  const bool is_about_context =
      call.info->kind == ObjectKind::context || call.effect() == Effect::configure || call.effect() == Effect::probe;
  return is_inside_library(failure) || call.is(Trait::lazy) || unloads || (call.is_driver() && is_about_context);
}

bool Aftermath::may_have_been_launch(const Failure& failure) const {
  return failure.runtime == nullptr && came_through_runtime(failure) && failure.name() == failure.call->name();
}

bool Aftermath::may_be_in_unseen_slot(const Failure& failure) const {
  // A runtime asks the driver many questions of its own, whose answers never reach the slot.
  const bool is_runtimes_question = failure.has_result(result::kInvalidContext) ||
                                    (failure.call->is(Trait::query) && effect(failure) != Effect::device);
  return failure.runtime == nullptr && process_->trace().status.cupti != format::CuptiState::active &&
         came_through_runtime(failure) && !is_inside_library(failure) && !is_runtimes_question;
}

bool Aftermath::work_followed(const Failure& failure) const {
  return !was_idle_until(failure, kEndOfTime) || last_work_ > failure.end + shutdown_time_;
}

bool Aftermath::anything_followed(const Failure& failure) const {
  const Time end = failure.end;
  const Time* own_setup = find_id(last_setup_by_thread_, failure.thread);
  return work_followed(failure) || (own_setup != nullptr && *own_setup > end) || last_setup_ > end + shutdown_time_;
}

bool Aftermath::was_idle_until(const Failure& failure, Time time) const {
  const std::vector<Time>* work = find_id(work_by_thread_, failure.thread);
  if (work == nullptr) return true;
  const auto next = std::ranges::upper_bound(*work, failure.end);
  return next == work->end() || *next > time;
}

bool Aftermath::paused_after(const Failure& failure) const {
  const Time until = failure.end + kPause;
  return was_idle_until(failure, until) && !process_->has_gap_between(failure.end, until);
}

bool Aftermath::read_back_between(const Failure& earlier, const Failure& later) const {
  return std::ranges::any_of(process_->calls_between(earlier.time, later.time), [](const Call& call) {
    return call.succeeded() && call.effect() == Effect::transfer && call.find(Role::src_device) &&
           call.find(Role::dst_host);
  });
}

bool Aftermath::cuda_started_after(const Failure& failure) const {
  return process_->trace().status.init_time > failure.time;
}

}  // namespace cudatrace
