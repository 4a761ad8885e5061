// Blocks that the GPU would allow for some kernel, but not for this one.
#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {

const Cause kLaunchBoundsExceeded = add_cause({
    .id = "launch-bounds-exceeded",
    .family = kLaunchFamily,
    .title = "The block is larger than the kernel allows",
    .meaning = "The kernel was compiled with __launch_bounds__, which promises a largest block.",
    .symptoms = "1, 9 or 701 for a block that the GPU itself would take.",
    .evidence = "The block's threads against the kernel's own limit.",
    .remedy = "Launch with no more threads than the bound, or raise the bound.",
    .codes = {"cudaErrorInvalidConfiguration", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
});

const Cause kLaunchTooManyRegisters = add_cause({
    .id = "launch-too-many-registers",
    .family = kLaunchFamily,
    .title = "The block needs more registers than the GPU has",
    .meaning =
        "All threads of a block share one register file, so a kernel that uses many registers allows fewer threads.",
    .symptoms = "\"too many resources requested for launch\" (701), often only in a debug build or on another GPU.",
    .evidence = "Registers times threads against the limit. The report gives the largest block that fits.",
    .remedy = "Launch smaller blocks, or limit the registers with __launch_bounds__ or -maxrregcount.",
    .codes = {"CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
});

namespace {

// Registers go to whole warps, 256 at a time, from each quarter of the register file.
std::optional<uint64_t> threads_that_registers_allow(const RefusedLaunch& refused) {
  constexpr uint64_t kUnit = 256;
  constexpr uint64_t kQuarters = 4;
  const std::optional<uint64_t> file = refused.limit(DeviceAttribute::registers_per_block);
  const uint64_t registers = refused.needs.registers.value_or(0);
  if (!file || registers == 0 || registers > UINT16_MAX) return std::nullopt;
  const uint64_t per_warp = (registers * kWarp + kUnit - 1) / kUnit * kUnit;
  return *file / per_warp / kQuarters * kQuarters * kWarp;
}

// Without the image, a bound shows only as a thread limit that the registers do not explain. The compiler fills the
// registers that a bound leaves, and then only the result tells the two apart.
std::optional<uint64_t> launch_bound(const RefusedLaunch& refused) {
  const KernelNeeds& needs = refused.needs;
  if (needs.image_was_read) return needs.launch_bound;
  const bool below_registers = needs.max_threads < threads_that_registers_allow(refused);
  return below_registers || !refused.failure.has_result(result::kLaunchOutOfResources) ? needs.max_threads
                                                                                       : std::nullopt;
}

}  // namespace

std::optional<Diagnosis> bounds_exceeded(const RefusedLaunch& refused) {
  const uint64_t threads = refused.launch.block.count();
  const std::optional<Dim3> required = refused.needs.required_block;
  const std::optional<uint64_t> bound = required ? required->count() : launch_bound(refused);
  if (!bound || (required ? threads == *bound : threads <= *bound)) return std::nullopt;
  Diagnosis found(kLaunchBoundsExceeded, Confidence::proven, "{} was launched with {} threads a block, but {} {}",
                  refused.name, threads, required ? "it was compiled for exactly" : "its __launch_bounds__ allow",
                  *bound);
  found.fact("threads", threads).fact("limit", *bound);
  found.fix(Audience::author, "launch {} threads a block, or compile the kernel for {}", *bound, threads);
  return found;
}

// A block's registers come from one fixed file, so a hungry kernel lowers the thread limit.
std::optional<Diagnosis> too_many_registers(const RefusedLaunch& refused) {
  const uint64_t threads = refused.launch.block.count();
  const std::optional<uint64_t> computed = threads_that_registers_allow(refused);
  if (!computed || threads <= refused.needs.max_threads.value_or(*computed)) return std::nullopt;
  const uint64_t most = refused.needs.max_threads.value_or(*computed);
  const uint64_t registers = *refused.needs.registers;
  const uint64_t file = *refused.limit(DeviceAttribute::registers_per_block);
  const uint64_t needed = capped_product(registers, threads);
  Diagnosis found(kLaunchTooManyRegisters, Confidence::proven,
                  "{} uses {} registers a thread, so a block can have {} threads, not {}", refused.name, registers,
                  most, threads);
  found.because("{} threads need {} registers{}, and this GPU has {} for a block.", threads, needed,
                needed <= file ? ", more once each warp's share is rounded up" : "", file);
  found.fact("registers", registers).fact("threads", threads).fact("limit", most);
  found.fix(
      Audience::author,
      "launch at most {} threads a block, or add __launch_bounds__({}) to the kernel so that it uses fewer registers",
      most, threads);
  return found;
}

}  // namespace cudatrace
