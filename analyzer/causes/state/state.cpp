#include "analyzer/causes/state/state.h"

#include "analyzer/causes/phrases.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

std::string use_label(const ContextUse& named) {
  if (named.object != nullptr) return indefinite_noun(named.object->kind);
  return named.kernel->name.empty() ? "a kernel" : "kernel " + short_name(kernel_name(named.kernel));
}

std::vector<std::string> context_checks(const Failure& failure) {
  const Objects& objects = failure.process->objects();
  if (objects.alive(ObjectKind::context, failure.context, failure.time) == nullptr) return {};
  return {"a live context was current on the thread"};
}

std::vector<ContextUse> context_uses_of(const Attempt& attempt) {
  using enum ObjectKind;
  constexpr ObjectKind kKindsWithContext[] = {stream, event, module, array, context};
  const Objects& objects = attempt.process().objects();
  std::vector<ContextUse> found;
  if (const Kernel* kernel = attempt.failure().kernel(); kernel != nullptr && kernel->context != 0) {
    found.push_back({.kernel = kernel, .context = objects.latest(context, kernel->context, kernel->time)});
  }
  for (const Argument& argument : attempt.arguments()) {
    const Object* object = argument.object;
    if (object == nullptr || (argument.is_handle() && std::ranges::count(kKindsWithContext, object->kind) == 0))
      continue;
    const Object* owner = objects.latest(context, object->context, object->created.time);
    found.push_back({.object = object, .context = object->kind == context ? object : owner});
  }
  return found;
}

}  // namespace cudatrace
