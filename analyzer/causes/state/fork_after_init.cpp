#include "analyzer/causes/state/state.h"
#include "analyzer/model/host/machine.h"
#include "analyzer/model/host/startup.h"
#include "analyzer/model/process/ending.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {

const Cause kForkAfterInit = add_cause({
    .id = "fork-after-init",
    .family = kStateFamily,
    .title = "CUDA was used in a child forked after CUDA had started",
    .meaning = "CUDA's state does not survive fork. Once the parent has touched CUDA, even only to count GPUs, a "
               "forked child cannot use it.",
    .symptoms = "\"initialization error\" (3) in a worker, or \"Cannot re-initialize CUDA in forked subprocess\".",
    .evidence = "The parent had started CUDA before the fork. The report shows the stack that did so.",
    .remedy = "Start workers with spawn or forkserver, or fork before the first CUDA call.",
    .codes = {"CUDA_ERROR_NOT_INITIALIZED", "CUFFT_SETUP_FAILED"},
});

namespace {

Diagnosis forked_too_late(const Process& process, bool is_python) {
  const CudaStart start = cuda_start(process);
  Diagnosis found(kForkAfterInit, Confidence::proven,
                  "a forked child cannot use CUDA, because its parent had already started CUDA before the fork");
  found.subject = "fork";
  const std::string entry = runtime_entry(process.stacks().whole(start.stack));
  found.because("The parent, pid {}, started CUDA with {}", start.pid, entry.empty() ? "cuInit" : entry + " (cuInit)")
      .stack = process.stack(start.stack);
  found.fact("parent_pid", start.pid);
  if (is_python) {
    found.fix(Audience::anyone, "start workers afresh, with multiprocessing.set_start_method(\"spawn\")");
  }
  found.fix(Audience::author, "fork before that call, or exec in the child; even counting the GPUs starts CUDA");
  return found;
}

}  // namespace

std::optional<Diagnosis> fork_after_init(const Failure& failure) {
  if (!inherited_cuda(*failure.process) || !failure.has_result(result::kNotInitialized)) return std::nullopt;
  return forked_too_late(*failure.process, runs_python(*failure.process));
}

// A framework that knows of the fork refuses before CUDA can. Its exception is in the worker, or in the parent that
// the worker handed it to; either way the trace shows that CUDA had started.
std::optional<Diagnosis> framework_refused_after_fork(const Failure& failure) {
  const Process& process = *failure.process;
  if (cuda_start(process).time == 0) return std::nullopt;
  for (const Raised& raised : *failure.as<RaisedChain>()) {
    for (const std::string_view line : lines_of_text(raised.message)) {
      if (const Topics topics = topics_of(line); !topics.has(Topic::cuda) || !topics.has(Topic::fork)) continue;
      Diagnosis found = forked_too_late(process, raised.kind == Raised::Kind::python_exception);
      found.because("The framework refused by itself:").rows = {{std::string(line)}};
      found.stack = process.stack(raised.stack);
      return found;
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace
