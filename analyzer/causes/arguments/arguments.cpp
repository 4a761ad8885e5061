#include "analyzer/causes/arguments/arguments.h"

#include "analyzer/causes/argument_text.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/process/open_calls.h"

namespace cudatrace {
namespace {

// The failure as it is for one of the nested calls that were open.
Failure crash_in(const Failure& open, const Call& call) {
  return {open.process, open.what, call.start, call.start, call.thread, call.stack, 0, call.returned(), &call};
}

}  // namespace

CUDATRACE_RULES(kAttemptRules, Rule<Attempt>, entry_point_version, function_of_32_bits, used_after_reset,
                used_after_destroy, null_handle, not_a_handle, device_memory_read_by_host);

std::optional<Diagnosis> crash_on_argument(const Failure& failure) {
  if (!failure.as<OpenCall>()->is_fatal) return std::nullopt;
  for (const CallInProgress& call : calls_in_progress(*failure.process, *failure.as<OpenCall>())) {
    const Failure crash = crash_in(failure, call);
    std::optional<Diagnosis> found = first_answer(kAttemptRules, Attempt(crash));
    if (!found) continue;
    if (call.is_guess) {
      found->confidence = Confidence::likely;
      found->because("The arguments of the call that crashed were not kept. These are the last from the same place.");
    }
    found->because("The program died inside this call.");
    found->harm = Harm::crash;
    return found;
  }
  return std::nullopt;
}

void show_arguments_of_crash(Finding& finding, const Failure& failure) {
  const std::list<CallInProgress> calls = calls_in_progress(*failure.process, *failure.as<OpenCall>());
  if (calls.empty() || calls.front().is_guess) return;
  const Failure crash = crash_in(failure, calls.front());
  const Attempt attempt(crash);
  show_columns(finding, attempt);
  show_all_arguments(finding, attempt);
}

std::optional<Diagnosis> refused_for_a_handle(const Failure& failure) {
  return failure.is<FailedCall>() ? first_answer(kAttemptRules, Attempt(failure)) : std::nullopt;
}

}  // namespace cudatrace
