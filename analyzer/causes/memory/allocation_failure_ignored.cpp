#include "analyzer/causes/memory/memory.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/failures/allocations.h"

namespace cudatrace {

const Cause kAllocationFailureIgnored = add_cause({
    .id = "allocation-failure-ignored",
    .family = kMemoryFamily,
    .title = "A failed allocation was used as if it had worked",
    .meaning = "The program did not check an allocation's result, and went on with the null pointer.",
    .symptoms = "An illegal address (700) or an invalid argument (1), some time after the real failure.",
    .evidence = "A failed allocation, then a null pointer in a later call or kernel.",
    .remedy = "Check the result of every allocation, then deal with the reason why this one failed.",
    .codes = {"CUDA_ERROR_ILLEGAL_ADDRESS", "CUDNN_STATUS_BAD_PARAM"},
});

void blame_allocations(Diagnosis& found, const std::vector<const Failure*>& allocations) {
  const Failure& allocation = *allocations.front();
  found.subject = "unchecked allocation";
  found.claims = allocations;
  found.because("Earlier, this allocation failed and the program went on: {}", call_label(allocation)).stack =
      allocation.process->stack(allocation.stack);
  if (found.confidence != Confidence::proven && next_allocation(allocation) != nullptr) {
    found.because("The next allocation worked. If it took that one's place, the null pointer may be harmless.");
  }
  if (const auto request = request_of(allocation)) found.fact("requested_bytes", request->bytes);
  found.fix(Audience::author, "check the result of that {}, and stop or fall back when it fails", allocation.name());
  if (const std::optional<Diagnosis> reason = out_of_memory(allocation)) {
    found.because("Why it failed: {}.", reason->summary);
    found.fixes.insert(found.fixes.begin(), reason->fixes.front());
  }
}

}  // namespace cudatrace
