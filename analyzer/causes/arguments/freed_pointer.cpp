// A call other than a copy, a free or a launch is given memory that has been freed. Those three have rules of their
// own.
#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/attempt.h"

namespace cudatrace {

std::optional<Diagnosis> freed_pointer(const Failure& failure) {
  // A call that makes memory reachable may name addresses that held other memory before.
  const Effect effect = failure.innermost().effect();
  const bool makes_memory = effect == Effect::allocate || failure.innermost().info->kind == ObjectKind::mapping;
  if (makes_memory || effect == Effect::release || !failure.has_result(result::kInvalidValue)) return std::nullopt;
  const Attempt attempt(failure);
  for (const Argument& argument : attempt.arguments()) {
    if (!argument.is_memory() || (effect == Effect::transfer && argument.index)) continue;
    const Pointee pointee = attempt.pointee(argument.value);
    if (!pointee.is(Pointee::State::freed) || pointee.host_readable) continue;
    // Not every function looks at what a pointer points to.
    Diagnosis found(kUseAfterFree, Confidence::likely, "{} was given {} that had been freed, as {}", failure.name(),
                    object_noun(pointee.object->kind), argument.name);
    add_history(found, *failure.process, pointee);
    found.fix(Audience::author, "free the memory only after its last use, and clear every copy of the pointer then");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
