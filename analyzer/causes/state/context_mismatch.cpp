// A call names handles that belong to another context, or to another GPU.
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/state/state.h"
#include "analyzer/model/process/calls.h"

namespace cudatrace {

const Cause kContextMismatch = add_cause({
    .id = "context-mismatch",
    .family = kStateFamily,
    .title = "A handle was used in another context",
    .meaning = "Modules, functions, streams and events belong to the context in which they were made.",
    .symptoms = "\"invalid resource handle\" (400) or 201, often where two libraries each make a context.",
    .evidence = "The context that owns the handle against the one that was current.",
    .remedy = "Make the owning context current first, or share the primary context (cuDevicePrimaryCtxRetain) instead "
              "of creating one.",
    .codes = {"cudaErrorIncompatibleDriverContext", "CUDA_ERROR_INVALID_CONTEXT", "CUDA_ERROR_INVALID_HANDLE",
              "CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH"},
});

const Cause kDeviceMismatch = add_cause({
    .id = "device-mismatch",
    .family = kStateFamily,
    .title = "A handle or pointer of one GPU was used on another",
    .meaning =
        "Streams, events and memory belong to one GPU. Each thread has its own current device, which starts as 0.",
    .symptoms = "400, or an illegal address in a kernel, only on machines with several GPUs.",
    .evidence = "The GPU that owns the object against the one that was current.",
    .remedy = "Call cudaSetDevice for the owner first. To share memory, copy it or enable peer access.",
    .codes = {"CUDA_ERROR_INVALID_HANDLE", "CUDA_ERROR_ILLEGAL_ADDRESS", "CUDNN_STATUS_BAD_PARAM_STREAM_MISMATCH",
              "CUFFT_EXEC_FAILED", "CUFFT_INVALID_DEVICE"},
});

namespace {

bool is_about_events(const Call& call) { return call.effect() == Effect::record_event || times_events(call); }

// Waiting on, copying through and destroying another context's handles are all allowed.
bool needs_one_context(const Failure& failure) {
  const Effect kind = failure.innermost().effect();
  return kind == Effect::launch || kind == Effect::lookup || is_about_events(failure.innermost());
}

Diagnosis mismatch_finding(const Failure& failure, const ContextUse& first, const ContextUse& second) {
  const Process& process = *failure.process;
  const bool two_gpus = first.context->device != second.context->device;
  const auto owner = [&](const ContextUse& named, std::string_view context) {
    return two_gpus ? fmt::format("GPU {}", named.context->device) : std::string(context);
  };
  const bool is_current = second.kernel == nullptr && second.object == nullptr;
  Diagnosis found(two_gpus ? kDeviceMismatch : kContextMismatch, Confidence::proven, "{} used {} of {} {}",
                  failure.name(), use_label(first), owner(first, "one context"),
                  is_current ? fmt::format("while {} was current", owner(second, "another"))
                             : fmt::format("with {} of {}", use_label(second), owner(second, "another")));
  if (two_gpus) {
    for (const ContextUse* named : {&first, &second}) {
      if (named->object != nullptr) {
        add_moment(found, process, fmt::format("That {} was made", object_noun(named->object->kind)),
                   named->object->created);
      }
    }
    found.fix(Audience::author, "make GPU {} current first (cudaSetDevice), or keep a set of handles for each GPU",
              first.context->device);
    return found;
  }
  add_moment(found, process, "The context that owns it was made", first.context->created);
  add_moment(found, process, is_current ? "The current one was made" : "The other was made", second.context->created);
  found.fix(Audience::author,
            "make the owner current first (cuCtxSetCurrent), or use one context throughout (cuDevicePrimaryCtxRetain)");
  return found;
}

}  // namespace

std::optional<Diagnosis> owner_mismatch(const Failure& failure) {
  if (!failure.has_result({result::kInvalidHandle, result::kInvalidContext}) || !needs_one_context(failure)) {
    return std::nullopt;
  }
  std::vector<ContextUse> named = context_uses_of(Attempt(failure));
  std::erase_if(named, [&](const ContextUse& entry) {
    const bool usable =
        entry.object == nullptr || (!is_addressable(entry.object->kind) && is_alive(*entry.object, failure.time));
    return entry.context == nullptr || !usable;
  });
  // A named stream decides where an event is recorded, and two events need only agree with each other.
  const bool among_themselves = named.size() > 1 && is_about_events(failure.innermost());
  const Object* current = failure.process->objects().latest(ObjectKind::context, failure.context, failure.time);
  if (current != nullptr && !among_themselves) named.push_back({.context = current});
  for (const ContextUse& other : named) {
    if (other.context->handle != named.front().context->handle) return mismatch_finding(failure, named.front(), other);
  }
  return std::nullopt;
}

}  // namespace cudatrace
