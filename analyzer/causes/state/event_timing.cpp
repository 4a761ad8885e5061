// Events that cannot be timed.
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/state/state.h"
#include "analyzer/model/host/machine.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/process/coverage.h"

namespace cudatrace {

const Cause kEventTimingDisabled = add_cause({
    .id = "event-timing-disabled",
    .family = kStateFamily,
    .title = "An event without timing was timed",
    .meaning = "An event created with the disable-timing flag records no time.",
    .symptoms = "\"invalid resource handle\" (400) from cudaEventElapsedTime.",
    .evidence = "The flags with which the event was created.",
    .remedy = "Create both events without cudaEventDisableTiming. In PyTorch, pass enable_timing=True.",
    .codes = {"CUDA_ERROR_INVALID_HANDLE"},
});

const Cause kEventNotRecorded = add_cause({
    .id = "event-not-recorded",
    .family = kStateFamily,
    .title = "An event was timed that was never recorded",
    .meaning = "An event has a time only once it has been recorded in a stream and the stream has reached it.",
    .symptoms = "400 from cudaEventElapsedTime.",
    .evidence = "The event's history has no record call.",
    .remedy = "Record both events, and synchronize on the later one before asking for the time.",
    .codes = {"CUDA_ERROR_INVALID_HANDLE"},
});

namespace {

constexpr uint64_t kDisableTimingFlag = 2;

struct TimedEvent {
  std::string_view role;
  const Object* event = nullptr;
};

std::vector<TimedEvent> timed_events(const Failure& failure) {
  std::vector<TimedEvent> events;
  const Call& call = failure.innermost();
  if (!times_events(call) || !failure.has_result(result::kInvalidHandle)) return events;
  for (const auto& [role, handle] : {std::pair("start", call[Role::event]), std::pair("end", call[Role::end_event])}) {
    const Object* event = failure.process->objects().alive(ObjectKind::event, handle, failure.time);
    if (event != nullptr) events.push_back({role, event});
  }
  return events;
}

// An event remembers only its last record, which may have come after the failure.
bool is_unrecorded(const Object& event, const Failure& failure) {
  if (event.used.time == 0) return true;
  const Process& process = *failure.process;
  if (event.used.time < failure.time || !Coverage(process).all_calls_between(event.created.time, failure.time))
    return false;
  return std::ranges::none_of(process.calls_between(event.created.time, failure.time), [&](const Call& call) {
    return call.effect() == Effect::record_event && call.succeeded() && call[Role::event] == event.handle;
  });
}

}  // namespace

std::optional<Diagnosis> event_timing_disabled(const Failure& failure) {
  for (const auto& [role, event] : timed_events(failure)) {
    if ((event->flags & kDisableTimingFlag) == 0) continue;
    Diagnosis found(kEventTimingDisabled, Confidence::proven,
                    "{} cannot time its {} event, which was created with timing disabled", failure.name(), role);
    add_moment(found, *failure.process, "It was given CU_EVENT_DISABLE_TIMING (cudaEventDisableTiming)",
               event->created);
    found.fix(Audience::author, "create both events without that flag{}",
              runs_python(*failure.process) ? "; in PyTorch, pass enable_timing=True" : "");
    return found;
  }
  return std::nullopt;
}

std::optional<Diagnosis> event_not_recorded(const Failure& failure) {
  for (const auto& [role, event] : timed_events(failure)) {
    if (!is_unrecorded(*event, failure)) continue;
    Diagnosis found(kEventNotRecorded, Confidence::proven, "{} cannot time its {} event, which had never been recorded",
                    failure.name(), role);
    add_moment(found, *failure.process, "It was created", event->created);
    found.fix(Audience::author, "record both events (cudaEventRecord), and wait for the later one, before timing them");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
