
#include "analyzer/causes/state/state.h"
#include "analyzer/model/host/machine.h"
#include "analyzer/model/host/startup.h"
#include "analyzer/model/process/ending.h"

namespace cudatrace {

const Cause kTeardownOrder = add_cause({
    .id = "teardown-order",
    .family = kStateFamily,
    .title = "CUDA was called after it had shut down",
    .meaning = "At exit the runtime may shut down before the destructors of global objects run. That is harmless, "
               "unless the program treats the error as fatal.",
    .symptoms = "\"driver shutting down\" (4), or an abort after main has returned.",
    .evidence = "The call came during exit, and the program then died or exited with a failure.",
    .remedy = "Release CUDA objects before main returns, or ignore error 4 in destructors.",
    .codes = {"CUDA_ERROR_DEINITIALIZED", "CUDA_ERROR_CONTEXT_IS_DESTROYED"},
});

namespace {

void advise_on_teardown(Diagnosis& found, const Process& process) {
  found.subject = "exit";
  if (meant_to_succeed(process)) {
    const Ending ending = own_ending(process.job(), process.peer());
    found.because(
        "The program had finished with status 0. Then an exit handler or a destructor {}.",
        ending.is(Ending::State::failed) ? fmt::format("changed that to {}", ending.code) : "brought it down");
  }
  found.because("CUDA shuts down during exit, before the destructors of global objects that are older than its start.");
  found.fix(Audience::user, "the work itself was done, so its results stand");
  found.fix(Audience::author, "release CUDA objects before main returns, or ignore error 4 in destructors");
}

}  // namespace

std::optional<Diagnosis> teardown_order(const Failure& failure) {
  if (!failure.has_result(result::kDeinitialized)) return std::nullopt;
  const Process& process = *failure.process;
  Diagnosis found(kTeardownOrder, meant_to_succeed(process) ? Confidence::proven : Confidence::likely,
                  "{} was called during exit, after CUDA had shut down, and the program made that fatal",
                  failure.name());
  advise_on_teardown(found, process);
  return found;
}

// A static runtime that has shut down answers 4 without a word to the driver.
std::vector<Diagnosis> unseen_teardown(const Process& process) {
  const Ending ending = own_ending(process.job(), process.peer());
  const bool turned_bad = ending.is(Ending::State::failed) || ending.is(Ending::State::aborted);
  const auto is_own_static = [](const CudaRuntime& runtime) {
    return runtime.is_static && belongs_to_program(runtime);
  };
  // A sanitizer's leak check also changes the status at exit.
  if (!meant_to_succeed(process) || !turned_bad || cuda_start(process).time == 0 || has_address_sanitizer(process) ||
      std::ranges::none_of(runtimes_of(process), is_own_static)) {
    return {};
  }
  Diagnosis found(kTeardownOrder, Confidence::likely,
                  "the program failed during exit, probably on a CUDA call made after CUDA had shut down");
  advise_on_teardown(found, process);
  found.because("Its static CUDA runtime refuses such a call by itself, so the call is not in the trace.");
  found.harm = Harm::crash;
  return {found};
}

}  // namespace cudatrace
