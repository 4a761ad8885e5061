#include <ranges>
#include <string>

#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/model/process/coverage.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {

const Cause kLaunchSharedMemoryOptIn = add_cause({
    .id = "launch-shared-memory-opt-in",
    .family = kLaunchFamily,
    .title = "The kernel has not opted in to more shared memory",
    .meaning = "A kernel gets at most 48 KiB of shared memory, static and dynamic together, unless it asks for more "
               "beforehand.",
    .symptoms = "\"invalid argument\" (1) from the launch.",
    .evidence = "Static plus dynamic bytes are above the kernel's limit and within the GPU's.",
    .remedy =
        "Before the launch, on each GPU, call cudaFuncSetAttribute with cudaFuncAttributeMaxDynamicSharedMemorySize.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

const Cause kLaunchSharedMemoryTooLarge = add_cause({
    .id = "launch-shared-memory-too-large",
    .family = kLaunchFamily,
    .title = "The kernel needs more shared memory than the GPU has",
    .meaning = "Shared memory for a block differs between GPUs, so tile sizes chosen for one may not fit another.",
    .symptoms = "1 from the launch or from cudaFuncSetAttribute.",
    .evidence = "Static plus dynamic bytes against the GPU's opt-in limit.",
    .remedy = "Use smaller tiles or fewer stages, sized from cudaDevAttrMaxSharedMemoryPerBlockOptin.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace {

// The bytes of dynamic shared memory that a call to cudaFuncSetAttribute or its kin asked to be allowed.
std::optional<uint64_t> opted_in_bytes(const Call& call) {
  const auto which = static_cast<uint64_t>(KernelAttribute::max_dynamic_shared_bytes);
  if (!call.find(Role::kernel) || call.find(Role::attribute) != which) return std::nullopt;
  return static_cast<uint32_t>(call[Role::value]);
}

void claim_refused_opt_in(Diagnosis& found, const Failure& failure) {
  const std::string kernel = mangled_kernel_name(failure);
  for (const Failure& earlier : failures_before(failure) | std::views::reverse) {
    const std::optional<uint64_t> bytes = opted_in_bytes(earlier.innermost());
    if (!bytes || mangled_kernel_name(earlier) != kernel) continue;
    found.because("{} had already refused to allow {} bytes, and the program went on", earlier.name(), *bytes).stack =
        failure.process->stack(earlier.stack);
    found.claims.push_back(&earlier);
    return;
  }
}

// Before Volta there is no opt-in.
uint64_t shared_memory_of(const Device& device) {
  return std::max(attribute(device, DeviceAttribute::shared_bytes_per_block_opt_in).value_or(0),
                  attribute(device, DeviceAttribute::shared_bytes_per_block).value_or(0));
}

std::string shared_sum(uint64_t fixed, uint64_t dynamic) {
  const std::string parts = fixed != 0 ? fmt::format(" ({} static and {} dynamic)", fixed, dynamic) : "";
  return fmt::format("{} bytes of shared memory{}", capped_sum(fixed, dynamic), parts);
}

std::optional<Diagnosis> above_device(const Failure& failure, uint64_t fixed, uint64_t dynamic) {
  const uint64_t most = failure.device() != nullptr ? shared_memory_of(*failure.device()) : 0;
  if (most == 0 || capped_sum(fixed, dynamic) <= most) return std::nullopt;
  Diagnosis found(kLaunchSharedMemoryTooLarge, Confidence::proven, "{} asks for {}, and this GPU has {} for a block",
                  short_kernel_name(failure), shared_sum(fixed, dynamic), most);
  found.subject = kernel_name(failure);
  found.fact("shared_bytes", capped_sum(fixed, dynamic)).fact("limit", most);
  found.fix(Audience::user, "choose a smaller tile or block size, if the program has such a setting");
  found.fix(Audience::author,
            "use at most {} dynamic bytes here; cudaDevAttrMaxSharedMemoryPerBlockOptin gives each GPU's limit",
            excess(most, fixed));
  return found;
}

// Where the driver was not asked, the default holds only if no kernel at all has opted in.
std::optional<uint64_t> dynamic_shared_allowed(const RefusedLaunch& refused) {
  if (refused.needs.max_dynamic_shared_bytes) return refused.needs.max_dynamic_shared_bytes;
  const std::optional<uint64_t> usual = refused.limit(DeviceAttribute::shared_bytes_per_block);
  const bool opted_in = std::ranges::any_of(
      refused.failure.process->calls_between(0, refused.failure.time),
      [&](const Call& call) { return call.succeeded() && opted_in_bytes(call) >= refused.launch.shared_bytes; });
  if (!usual || opted_in || !Coverage(*refused.failure.process).began_before_cuda()) return std::nullopt;
  return excess(*usual, refused.needs.static_shared_bytes.value_or(0));
}

std::optional<Diagnosis> above_opt_in(const RefusedLaunch& refused, uint64_t fixed, uint64_t dynamic) {
  const std::optional<uint64_t> allowed = dynamic_shared_allowed(refused);
  if (!allowed || dynamic <= *allowed) return std::nullopt;
  Diagnosis found(kLaunchSharedMemoryOptIn,
                  refused.needs.max_dynamic_shared_bytes ? Confidence::proven : Confidence::likely,
                  "{} asks for {}, and may have only {} unless it opts in to more", refused.name,
                  shared_sum(fixed, dynamic), capped_sum(fixed, *allowed));
  found.fact("shared_bytes", capped_sum(fixed, dynamic)).fact("limit", capped_sum(fixed, *allowed));
  found.fix(Audience::author,
            "before the launch, on each GPU, call cudaFuncSetAttribute(kernel, "
            "cudaFuncAttributeMaxDynamicSharedMemorySize, {})",
            dynamic);
  return found;
}

std::optional<Diagnosis> above_portable_size(const RefusedLaunch& refused, uint64_t fixed, uint64_t dynamic) {
  const std::optional<uint64_t> usual = refused.limit(DeviceAttribute::shared_bytes_per_block);
  if (!usual || dynamic <= *usual) return std::nullopt;
  Diagnosis found(kLaunchSharedMemoryOptIn, Confidence::proven,
                  "{} asks for {}, and this launch's own attribute holds it to {}", refused.name,
                  shared_sum(fixed, dynamic), *usual);
  found.fact("shared_bytes", capped_sum(fixed, dynamic)).fact("limit", *usual);
  found.fix(Audience::author, "set the launch's shared memory mode to CU_SHARED_MEMORY_MODE_ALLOW_NON_PORTABLE");
  return found;
}

}  // namespace

std::optional<Diagnosis> shared_memory(const RefusedLaunch& refused) {
  const Allowance own = refused.launch.shared_memory_allowance;
  // The trace does not have the GPU's limit for such a launch.
  if (own == Allowance::oversized) return std::nullopt;
  const uint64_t fixed = refused.needs.static_shared_bytes.value_or(0);
  std::optional<Diagnosis> found = above_device(refused.failure, fixed, refused.launch.shared_bytes);
  if (!found && own == Allowance::portable) found = above_portable_size(refused, fixed, refused.launch.shared_bytes);
  if (!found && own == Allowance::by_kernel) found = above_opt_in(refused, fixed, refused.launch.shared_bytes);
  if (found) claim_refused_opt_in(*found, refused.failure);
  return found;
}

std::optional<Diagnosis> opt_in_too_large(const Failure& failure) {
  const std::optional<uint64_t> bytes = opted_in_bytes(failure.innermost());
  if (!bytes || !failure.has_result(result::kInvalidValue)) return std::nullopt;
  return above_device(failure, needs_of_kernel(failure).static_shared_bytes.value_or(0), *bytes);
}

}  // namespace cudatrace
