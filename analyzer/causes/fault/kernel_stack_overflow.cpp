#include "analyzer/causes/fault/fault.h"
#include "analyzer/causes/fault/lone_kernel.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/work/core_dump.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kKernelStackOverflow = add_cause({
    .id = "kernel-stack-overflow",
    .family = kFaultFamily,
    .title = "A kernel recursed deeper than its stack allows",
    .meaning = "The compiler cannot size the stack of a kernel that recurses, so each thread gets the context's limit, "
               "which is 1 KiB by default. A deeper call writes outside it.",
    .symptoms = "700 or 714 from a later call, often only for larger inputs. ptxas warns that the stack size \"cannot "
                "be statically determined\".",
    .evidence = "The faulting kernel's code recurses or has a stack of unknown size, and none of its pointers is bad.",
    .remedy = "Raise cudaLimitStackSize before the launch, or replace the recursion with a loop.",
    .codes = {"CUDA_ERROR_ILLEGAL_ADDRESS", "CUDA_ERROR_HARDWARE_STACK_ERROR"},
});

namespace {

constexpr uint64_t kStackGrowth = 16;

}  // namespace

std::optional<Diagnosis> stack_overflow(const LoneKernel& kernel) {
  const Failure& fault = kernel.failure;
  const KernelUses& uses = kernel.code.uses;
  const bool fits_code = fault.has_result({result::kIllegalAddress, result::kHardwareStackError});
  if (!uses.recurses || !fits_code) return std::nullopt;
  if (const auto dump = dumped_fault(fault); dump && dump->has(CoreDumpRecord::kHasThread) && dump->call_depth == 0) {
    return std::nullopt;
  }
  // A kernel that recurses can also run off an array, which gives the same 700.
  const bool is_certain = fault.has_result(result::kHardwareStackError);
  const DeviceLimit limit = stack_limit_at(kernel.process(), kernel.launch());
  Diagnosis found(kKernelStackOverflow, is_certain ? Confidence::proven : Confidence::likely,
                  "{} recurses, and {}overflowed its stack of {} a thread", kernel.name, is_certain ? "" : "probably ",
                  readable_size(limit.bytes));
  found.fact("stack_limit_bytes", limit.bytes);
  if (uses.frame_bytes != 0) {
    found.because("A call takes {} bytes of stack, so that limit allows a depth of about {}.", uses.frame_bytes,
                  limit.bytes / uses.frame_bytes);
  }
  if (limit.set_by != nullptr) {
    found.because("The program had set the limit").stack = kernel.process().stack(limit.set_by->stack);
  } else {
    found.because("The limit is the default: no recorded call changed it.");
  }
  found.fix(
      Audience::author,
      "raise it before the launch, as with cudaDeviceSetLimit(cudaLimitStackSize, {}), or loop instead of recursing",
      limit.bytes * kStackGrowth);
  return found;
}

}  // namespace cudatrace
