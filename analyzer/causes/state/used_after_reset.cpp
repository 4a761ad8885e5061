#include "analyzer/causes/phrases.h"
#include "analyzer/causes/state/state.h"
#include "analyzer/model/process/calls.h"

namespace cudatrace {

const Cause kUsedAfterReset = add_cause({
    .id = "used-after-reset",
    .family = kStateFamily,
    .title = "An object was used after its context was destroyed",
    .meaning = "cudaDeviceReset and cuCtxDestroy end every allocation, stream, event and module of the context, also "
               "those of other libraries.",
    .symptoms = "1, 400, 201 or \"context is destroyed\" (709) on a handle that worked before.",
    .evidence = "The object was made before the reset. The report shows the stack of the reset.",
    .remedy = "Remove the reset, which a program hardly ever needs, or make the objects again after it.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_INVALID_CONTEXT", "CUDA_ERROR_INVALID_HANDLE",
              "CUDA_ERROR_CONTEXT_IS_DESTROYED", "CUDA_ERROR_STREAM_DETACHED"},
});

namespace {

Diagnosis reset_finding(const Failure& failure, const ContextUse& victim, const Moment& end) {
  const Process& process = *failure.process;
  // The C library may have given the addresses of dead host memory out again.
  const bool on_host = victim.object != nullptr && is_pinned(victim.object->kind);
  Diagnosis found(kUsedAfterReset, on_host ? Confidence::likely : Confidence::proven,
                  "{} used {} that {} had destroyed", failure.name(), use_label(victim), process.name_of(end));
  found.subject = moment_label(process, end);
  if (victim.object != nullptr) add_moment(found, process, "It was made", victim.object->created);
  add_moment(found, process, "Its context, with everything in it, was destroyed", end);
  found.fix(Audience::author, "remove that {}, move it to the very end, or make everything again after it",
            process.name_of(end));
  return found;
}

const Object* last_context_to_end(const Process& process, Time time) {
  const Object* last = nullptr;
  for (const Object* context : process.objects().of_kind(ObjectKind::context)) {
    if (is_alive(*context, time)) return nullptr;
    if (context->created.time < time && (last == nullptr || context->ended.time > last->ended.time)) last = context;
  }
  return last;
}

}  // namespace

std::optional<Diagnosis> used_after_reset(const Attempt& attempt) {
  using namespace result;
  const Failure& failure = attempt.failure();
  if (!attempt.ended_with({kInvalidValue, kInvalidHandle, kInvalidContext, kContextDestroyed, kInvalidDevicePointer})) {
    return std::nullopt;
  }
  const Process& process = *failure.process;
  for (const ContextUse& named : context_uses_of(attempt)) {
    const Object* object = named.object != nullptr ? named.object : named.context;
    if (object != nullptr && !is_alive(*object, failure.time) && ends_context(process, object->ended)) {
      return reset_finding(failure, named, object->ended);
    }
  }
  if (!failure.has_result({kInvalidContext, kContextDestroyed})) return std::nullopt;
  // Destroying a context also takes it off the thread that does so.
  const Object* context = failure.context != 0
                              ? process.objects().latest(ObjectKind::context, failure.context, failure.time)
                              : last_context_to_end(process, failure.time);
  if (context == nullptr || is_alive(*context, failure.time)) return std::nullopt;
  return reset_finding(failure, {.object = context}, context->ended);
}

}  // namespace cudatrace
