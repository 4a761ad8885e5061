#include "analyzer/causes/phrases.h"
#include "analyzer/causes/state/state.h"
#include "analyzer/model/process/coverage.h"

namespace cudatrace {

const Cause kContextMissing = add_cause({
    .id = "context-missing",
    .family = kStateFamily,
    .title = "The thread has no current context",
    .meaning = "The driver API works on the calling thread's current context, and a new thread has none.",
    .symptoms = "\"invalid device context\" (201), typically in a worker thread or a callback.",
    .evidence = "No context was current on that thread at the call.",
    .remedy = "Call cuCtxSetCurrent, or cudaSetDevice, in each thread before it uses CUDA.",
    .codes = {"CUDA_ERROR_INVALID_CONTEXT"},
});

std::optional<Diagnosis> context_missing(const Failure& failure) {
  if (!failure.has_result(result::kInvalidContext) || failure.context != 0 || failure.driver == nullptr ||
      !failure.is<FailedCall>() || (*failure.driver)[Role::context] != 0) {
    return std::nullopt;
  }
  const Process& process = *failure.process;
  Diagnosis found(kContextMissing, Confidence::proven, "{} was called on a thread that has no current context",
                  failure.driver->name());
  found.subject = "context";
  const std::vector<const Object*> contexts = process.objects().alive_of_kind(ObjectKind::context, failure.time);
  if (contexts.empty()) {
    if (Coverage(process).all_allocations()) found.because("The process had not made any context.");
    found.fix(Audience::author, "call cuDevicePrimaryCtxRetain and then cuCtxSetCurrent first");
    return found;
  }
  const Moment& made = contexts.back()->created;
  found.because("A context is current only on threads that ask for it. This is thread {}.", failure.thread);
  add_moment(found, process,
             made.thread == failure.thread ? "This thread has one, but it was not current. It was made"
                                           : fmt::format("Thread {} has one, made", made.thread),
             made);
  found.fix(Audience::author, "call cuCtxSetCurrent (or cudaSetDevice) on this thread before it uses CUDA");
  return found;
}

}  // namespace cudatrace
