#include <algorithm>

#include "analyzer/causes/fault/core_dump_text.h"
#include "analyzer/causes/fault/fault.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/model/work/core_dump.h"

namespace cudatrace {

const Cause kAbortedAfterDump = add_cause({
    .id = "aborted-after-core-dump",
    .family = kFaultFamily,
    .title = "The driver aborted the program after a GPU core dump",
    .meaning = "With core dumps on, the driver writes one when a kernel faults, and then aborts the program before any "
               "call can return the error. The dump was not found or could not be read, so the fault is unknown.",
    .symptoms = "\"Starting GPU coredump generation\", and then SIGABRT.",
    .evidence = "Core dumps were on, and a thread of the driver's own called abort.",
    .remedy = "Put the dump beside the trace, or run again without core dumps.",
});

std::optional<Diagnosis> aborted_after_dump(const Failure& failure) {
  const Process& process = *failure.process;
  const auto is_fault = [](const Failure& other) { return result::is_kernel_fault(other.result); };
  if (abort_for_core_dump(process) != failure.as<RaisedChain>()->data() ||
      std::ranges::any_of(cuda_failures(process), is_fault))
    return std::nullopt;
  Diagnosis found(kAbortedAfterDump, Confidence::likely,
                  "a kernel faulted, and the driver aborted the program after writing a GPU core dump");
  found.subject = "core dump";
  explain_missing_dump(found, process);
  found.fix(Audience::anyone, "put the whole dump, uncompressed, beside the trace, and report again");
  found.fix(Audience::anyone, "or run without a dump, which names the kernel but not its line").command =
      "env -u CUDA_ENABLE_COREDUMP_ON_EXCEPTION cudatrace run -- " + command_line(process);
  return found;
}

}  // namespace cudatrace
