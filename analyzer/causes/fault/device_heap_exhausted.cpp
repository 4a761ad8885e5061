#include <algorithm>
#include <optional>

#include "analyzer/causes/fault/fault.h"
#include "analyzer/causes/fault/lone_kernel.h"
#include "analyzer/causes/rule.h"
#include "analyzer/image/kernel_uses.h"
#include "analyzer/model/code/kernel_code.h"
#include "analyzer/model/host/xid.h"
#include "analyzer/model/process/process.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/progress.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kDeviceHeapExhausted = add_cause({
    .id = "device-heap-exhausted",
    .family = kFaultFamily,
    .title = "A kernel's malloc or new found the heap full",
    .meaning = "malloc and new in device code draw on a heap of their own, which is 8 MiB by default however much of "
               "the GPU is free. When it is full they return null, and the kernel faults on that.",
    .symptoms = "700 from a later call, after some steps that worked or on a larger grid.",
    .evidence = "The faulting kernel's code calls malloc, and its threads so far leave little of the heap for each.",
    .remedy = "Free what each thread allocates, check for null, and raise cudaLimitMallocHeapSize before the first "
              "launch.",
    .codes = {"CUDA_ERROR_ILLEGAL_ADDRESS"},
});

namespace {

// At least this many launches of the same kernel came before this one.
// The ordinal also counts the launches from its place whose records were overwritten.
uint64_t earlier_launches_of(const Process& process, const Call& launch) {
  const auto recorded =
      std::ranges::count_if(work_of(process).sent(launch.start, launch.context),
                            [&](const Call* call) { return call->kernel == launch.kernel && starts_kernels(*call); });
  const uint64_t ordinal = launch_ordinal(process, launch);
  return std::max<uint64_t>(recorded, ordinal != 0 ? ordinal - 1 : 0);
}

// With more of the heap than this for each thread, running out is no likelier than any other mistake.
constexpr uint64_t kAmpleBytesPerThread = 64 << 10;
constexpr uint64_t kHeapGrowth = 16;

}  // namespace

std::optional<Diagnosis> heap_exhausted(const LoneKernel& kernel) {
  const Process& process = kernel.process();
  const KernelUses& uses = kernel.code.uses;
  const std::optional<Launch> launch = launch_of(process, kernel.launch());
  if (!uses.allocates || !launch || !kernel.failure.has_result(result::kIllegalAddress)) return std::nullopt;
  const std::optional<MmuFault> access = mmu_fault_of(process);
  if (access && !check_pointer(kernel.failure, access->page, 0, kernel.failure.time).is(Pointee::State::null)) {
    return std::nullopt;
  }
  const uint64_t launches = uses.frees ? 1 : earlier_launches_of(process, kernel.launch()) + 1;
  const uint64_t threads = capped_product(capped_product(launch->grid.count(), launch->block.count()), launches);
  const DeviceLimit limit = heap_limit_at(process, kernel.launch());
  const uint64_t share = limit.bytes / std::max<uint64_t>(threads, 1);
  if (share > kAmpleBytesPerThread) return std::nullopt;

  Diagnosis found(kDeviceHeapExhausted, Confidence::likely,
                  "{} calls malloc or new, and probably got null from a full device heap of {}", kernel.name,
                  readable_size(limit.bytes));
  found.fact("heap_limit_bytes", limit.bytes);
  if (!uses.frees) found.because("Its code never frees, so what it takes adds up unless another kernel frees it.");
  found.because("It has run {} in {}, which leaves {} of the heap for each.", counted(threads, "thread"),
                counted(launches, "launch", "launches"), readable_size(share));
  if (limit.set_by != nullptr)
    found.because("The program had set that size").stack = process.stack(limit.set_by->stack);
  found.fix(Audience::author, "check the result for null{}", uses.frees ? "" : ", and free what each thread allocates");
  found.fix(Audience::author,
            "enlarge the heap before the first launch, as with cudaDeviceSetLimit(cudaLimitMallocHeapSize, {})",
            capped_product(limit.bytes, kHeapGrowth));
  return found;
}

}  // namespace cudatrace
