#include "analyzer/causes/state/state.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/model/host/startup.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/process/coverage.h"

namespace cudatrace {

const Cause kDriverNotInitialized = add_cause({
    .id = "driver-not-initialized",
    .family = kStateFamily,
    .title = "The driver was used before cuInit",
    .meaning = "A program that uses the driver API must call cuInit first. Only the runtime API does so by itself.",
    .symptoms = "\"initialization error\" (3) from the first driver call.",
    .evidence = "No cuInit came before the call.",
    .remedy = "Call cuInit(0) at the start, and check its result.",
    .codes = {"CUDA_ERROR_NOT_INITIALIZED"},
});

std::optional<Diagnosis> driver_not_initialized(const Failure& failure) {
  const Process& process = *failure.process;
  const Time started = cuda_start(process).time;
  if (!failure.has_result(result::kNotInitialized) || !failure.call->is_driver()) return std::nullopt;
  const auto is_init = [](const Failure& other) { return starts_driver(other.innermost()); };
  const bool tried = is_init(failure) || std::ranges::any_of(failures_before(failure), is_init);
  if (tried || !Coverage(process).began_before_cuda() || (started != 0 && started < failure.time)) return std::nullopt;
  Diagnosis found(kDriverNotInitialized, Confidence::proven, "{} was called before cuInit", failure.call->name());
  found.subject = "cuInit";
  found.because("The driver API does not start by itself, as the runtime API does, and no cuInit came first.");
  found.fix(Audience::author, "call cuInit(0) before any other driver function, and check its result");
  return found;
}

}  // namespace cudatrace
