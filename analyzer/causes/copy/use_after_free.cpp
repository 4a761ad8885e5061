#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"

namespace cudatrace {

const Cause kUseAfterFree = add_cause({
    .id = "use-after-free",
    .family = kCopyFamily,
    .title = "Memory was used after it was freed",
    .meaning = "A copy or a kernel was given a pointer into an allocation that had ended, or that ended while the "
               "copy still waited for its turn on the GPU.",
    .symptoms = "1 from a copy, or 700 from a later call. If the address has been reused, wrong results instead.",
    .evidence = "The pointer lies in a freed allocation and in no live one. The report shows the stacks of the "
                "allocation and the free.",
    .remedy = "Keep the memory until its last use. With cudaFreeAsync, order the free after the work of other streams.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_ILLEGAL_ADDRESS"},
});

std::optional<Diagnosis> copy_after_free(const Failure& failure, const Transfer& transfer) {
  for (const TransferSide& side : transfer.sides) {
    const Pointee& pointee = side.pointee;
    const bool is_host_now = pointee.host_readable && (side.declared != TransferSide::Place::device || pointee.pinned);
    if (!pointee.is(Pointee::State::freed) || is_host_now) continue;
    Diagnosis found(kUseAfterFree, pointee.certain && !pointee.host_readable ? Confidence::proven : Confidence::likely,
                    "the {} of {} is {} that had been freed", side.role(), failure.name(),
                    object_noun(pointee.object->kind));
    add_history(found, *failure.process, pointee);
    found.fix(Audience::author, "free the memory only after its last use, and clear every copy of the pointer then");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
