#include <ranges>
#include <unordered_map>

#include "analyzer/causes/memory/memory.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/symbols/roles.h"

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

namespace {

// The thread's next allocation after that failed one, if it came at once and worked.
const Call* next_allocation(const Failure& failure) {
  constexpr size_t kCallsSearched = 8;
  const auto later = failure.process->calls_between(failure.end + 1, kEndOfTime);
  for (const Call& call : later.first(std::min(later.size(), kCallsSearched))) {
    if (call.thread != failure.thread || !call.is_driver()) continue;
    if (call.effect() == Effect::allocate) return call.failed() ? nullptr : &call;
  }
  return nullptr;
}

// The same size from another function, such as managed memory for device memory, is a fallback.
bool fell_back(const Failure& failure) {
  const Call* next = next_allocation(failure);
  if (next == nullptr || next->name() == failure.innermost().name()) return false;
  return !is_pinned(next->info->kind) && next->find(Role::width) == failure.innermost().find(Role::width);
}

}  // namespace

std::vector<const Failure*> ignored_allocations(const Failure& failure, Time time) {
  constexpr size_t kMostExamined = 64;
  const Process& process = *failure.process;
  std::unordered_map<Id, Time> last_success;
  for (const Object& object : process.trace().objects) {
    Time& last = last_success[object.created.stack];
    if (object.created.time < time && object.kind != ObjectKind::context) last = std::max(last, object.created.time);
  }
  std::vector<const Failure*> found;
  size_t examined = 0;
  for (const Failure& earlier : failures_before(failure) | std::views::reverse) {
    if (earlier.time >= time || earlier.absorbed || earlier.call->effect() != Effect::allocate) continue;
    if (++examined > kMostExamined) break;
    const Id stack = earlier.stack;
    const bool gives_pointer = std::ranges::any_of(earlier.call->info->columns, [](const Column& column) {
      return column.is_output && column.form == Function::kPointer;
    });
    const bool retried = (stack != 0 && last_success[stack] > earlier.time) || fell_back(earlier);
    const bool is_checked =
        !library_entry(process.stacks().whole(stack)).empty() || pool_owner(process, stack) != nullptr;
    if (gives_pointer && !retried && !is_checked) found.push_back(&earlier);
  }
  return found;
}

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
