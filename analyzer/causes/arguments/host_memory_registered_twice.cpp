#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/attempt.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {

const Cause kHostMemoryRegisteredTwice = add_cause({
    .id = "host-memory-registered-twice",
    .family = kArgumentFamily,
    .title = "Host memory was registered while part of it was already pinned",
    .meaning =
        "A range stays registered until cudaHostUnregister, even after free has given its addresses to other data.",
    .symptoms = "\"part or all of the requested memory range is already mapped\" (712), or 1.",
    .evidence = "The earlier registration or pinned allocation that overlaps the range.",
    .remedy = "Register each range once, and unregister it before it is freed.",
    .codes = {"CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED"},
});

std::optional<Diagnosis> registered_twice(const Failure& failure) {
  const Call& call = failure.innermost();
  if (call.info->kind != ObjectKind::registered_memory || call.effect() != Effect::allocate ||
      !failure.has_result({result::kHostMemoryAlreadyRegistered, result::kInvalidValue})) {
    return std::nullopt;
  }
  const uint64_t begin = call[Role::handle];
  const uint64_t size = call[Role::width];
  for (const ObjectKind kind : {ObjectKind::registered_memory, ObjectKind::pinned_memory}) {
    const std::vector<const Object*> earlier = Attempt(failure).overlapping(kind, begin, size);
    if (earlier.empty()) continue;
    const Object& other = *earlier.front();
    const uint64_t shared =
        std::min(capped_sum(begin, size), capped_sum(other.handle, other.size)) - std::max(begin, other.handle);
    const bool is_registered = kind == ObjectKind::registered_memory;
    Diagnosis found(kHostMemoryRegisteredTwice, Confidence::proven, "{} was given {}, of which {} are already {}",
                    failure.name(), exact_size(size), shared == size ? "all" : exact_size(shared),
                    is_registered ? "registered" : "pinned");
    add_moment(found, *failure.process,
               fmt::format("{} at {:#x} were {}", exact_size(other.size), other.handle,
                           is_registered ? "registered" : "allocated"),
               other.created);
    found.fact("overlap_bytes", shared);
    found.fix(Audience::author, "{}",
              is_registered
                  ? "register a buffer only once, and call cudaHostUnregister before it is freed or registered anew"
                  : "skip this call: that memory is pinned from the start");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
