#include <optional>
#include <vector>

#include "analyzer/causes/state/state.h"
#include "analyzer/model/failures/failures.h"
#include "shim/format/arguments.h"

namespace cudatrace {

const Cause kCallInCallback = add_cause({
    .id = "call-in-callback",
    .family = kStateFamily,
    .title = "CUDA was called from one of its own callbacks",
    .meaning = "A function given to cudaLaunchHostFunc or cudaStreamAddCallback runs on the driver's thread, and may "
               "not call CUDA. A destructor that frees a buffer there is enough.",
    .symptoms = "\"operation not permitted\" (800).",
    .evidence = "The stack of the call begins in the driver.",
    .remedy = "Have the callback hand the work to a thread of the program's own.",
    .codes = {"CUDA_ERROR_NOT_PERMITTED"},
});

namespace {

// The driver called the code that made this call.
bool is_in_callback(const Process& process, Id stack) {
  // The innermost frames may be the driver's for another reason: it also reports a runtime's calls and its own log.
  const std::vector<const Binary*> callers = process.stacks().binaries(stack);
  return !callers.empty() && std::find(callers.begin() + 1, callers.end(), process.driver_binary()) != callers.end();
}

}  // namespace

std::optional<Diagnosis> call_in_callback(const Failure& failure) {
  if (!failure.has_result(result::kNotPermitted) || !is_in_callback(*failure.process, failure.stack))
    return std::nullopt;
  Diagnosis found(kCallInCallback, Confidence::proven,
                  "{} was called from a callback of CUDA's, where no CUDA call is allowed", failure.name());
  // A static runtime logs the same refusal once more.
  for (const Failure& other : cuda_failures(*failure.process)) {
    if (other.is<LoggedRefusal>() && other.thread == failure.thread) found.claims.push_back(&other);
  }
  found.fix(Audience::author, "have the callback pass the work to another thread{}",
            failure.effect() == Effect::release ? ", or free in the stream with cudaFreeAsync" : "");
  return found;
}

}  // namespace cudatrace
