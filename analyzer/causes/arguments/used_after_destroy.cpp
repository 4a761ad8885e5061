#include "analyzer/causes/argument_text.h"
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/provenance.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

const Cause kUsedAfterDestroy = add_cause({
    .id = "used-after-destroy",
    .family = kArgumentFamily,
    .title = "A handle was used after it was destroyed",
    .meaning = "A stream, event, graph, module or other object had ended when the call was given it. A kernel ends "
               "with the module or the library that holds it.",
    .symptoms = "\"invalid resource handle\" (400), 709 or 1, or a crash inside the call.",
    .evidence = "The stacks that made and ended the object, with no new one under that handle since.",
    .remedy = "Give the object one owner, which outlives every use and every cached copy of the handle.",
    .codes = {"CUDA_ERROR_INVALID_HANDLE", "CUDA_ERROR_CONTEXT_IS_DESTROYED"},
});

namespace {

void advise_on_owner(Diagnosis& found, const Attempt& attempt, const StaleHandle& stale) {
  const Caller ender = caller_at(attempt.process(), stale.ended.stack);
  if (ender.kind == Caller::Kind::finalizer) {
    found.because("Python ended it when it freed the object that owned it.");
    found.fix(Audience::author, "keep a reference to that object for as long as its raw handle is in use");
  } else if (ender.kind == Caller::Kind::destructor) {
    found.fix(Audience::author,
              "the destructor of {} ended it: keep that object alive, and look for a copy of it that shares the handle",
              ender.name);
  } else if (attempt.call().effect() == Effect::release) {
    found.fix(Audience::author, "destroy it only once, and clear the handle when you do");
  } else if (stale.kernel != nullptr) {
    found.fix(Audience::author, "keep the {} loaded while its kernels are in use, or drop them from every cache then",
              object_noun(stale.object->kind));
  } else {
    found.fix(Audience::author, "move that {} after the last use, or make a new one before this call",
              attempt.process().name_of(stale.ended));
  }
}

}  // namespace

std::optional<Diagnosis> used_after_destroy(const Attempt& attempt) {
  using namespace result;
  const bool is_library = !attempt.failure().result.is_cuda();
  if (!is_library && !attempt.ended_with({kInvalidHandle, kContextDestroyed, kInvalidContext, kInvalidValue}))
    return std::nullopt;
  const std::optional<StaleHandle> stale = stale_handle(attempt);
  if (!stale) return std::nullopt;
  const Process& process = attempt.process();
  const std::string ender = process.name_of(stale->ended);
  const std::string what =
      stale->kernel != nullptr
          ? fmt::format("kernel {}, whose {} {} had unloaded", short_name(kernel_name(stale->kernel)),
                        object_noun(stale->object->kind), ender)
          : fmt::format("{} that {} had ended", handle_noun(*stale->argument), ender);
  Diagnosis found(kUsedAfterDestroy, stale->certain ? Confidence::proven : Confidence::likely, "{} was given {}",
                  attempt.failure().name(), what);
  found.subject = place_label(process, stale->ended.stack) + ender;
  found.fact("argument", stale->argument->name);
  add_moment(found, process, stale->kernel != nullptr ? "It was loaded" : "It was made", stale->made);
  add_moment(found, process, stale->kernel != nullptr ? "It was unloaded" : "It was ended", stale->ended);
  if (stale->ended.thread != attempt.failure().thread) found.because("That was on another thread.");
  advise_on_owner(found, attempt, *stale);
  return found;
}

}  // namespace cudatrace
