#include "analyzer/causes/state/state.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

const Cause kErrorLeftBehind = add_cause({
    .id = "error-left-behind",
    .family = kStateFamily,
    .title = "A harmless error stayed in the last-error slot and stopped other code",
    .meaning = "The CUDA runtime keeps each thread's latest error until cudaGetLastError reads it. Code that expects a "
               "call to fail, and does not read the slot afterwards, passes its error to whoever checks a launch next.",
    .symptoms = "An error that makes no sense for the launch that reports it, often straight after a library was "
                "loaded or a request was retried.",
    .evidence = "The call that failed was a probe, or was made good. The program stopped when it later read that same "
                "error, and the calls in between succeeded.",
    .remedy = "Call cudaGetLastError straight after a failure that is expected.",
});

Diagnosis error_left_behind(const Failure& left, const std::optional<Diagnosis>& why) {
  const Stack stack = left.process->stack(left.stack);
  // The innermost caller made the call, and so should have cleared the slot.
  const std::string owner = stack.empty() ? "" : stack.front().python ? stack.front().file : stack.front().binary;
  const std::string who = owner.empty() ? "the program" : std::string(base_name(owner));
  Diagnosis found(kErrorLeftBehind, Confidence::proven,
                  "{} got past a failed {} but left its error behind, and a later check stopped on it", who,
                  left.name());
  found.owner = owner;
  const std::string kernel = kernel_name(left);
  if (!kernel.empty()) found.fact("kernel", kernel);
  if (why) found.fact("first_cause", why->cause.id);
  if (!kernel.empty() && left.has_result(result::kNoBinaryForGpu)) {
    found.because("That call only asked about the kernel {}, which has no code for this GPU.", short_name(kernel));
  } else if (why) {
    found.because("That call failed, harmlessly, because {}.", why->summary);
  }
  found.fix(Audience::user, "call cudaGetLastError yourself after using {}, or ask its maintainers to", who);
  found.fix(Audience::author, "call cudaGetLastError straight after this {} fails, to clear the error", left.name());
  return found;
}

}  // namespace cudatrace
