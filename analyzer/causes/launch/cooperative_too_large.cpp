#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kLaunchCooperativeTooLarge = add_cause({
    .id = "launch-cooperative-too-large",
    .family = kLaunchFamily,
    .title = "A cooperative launch has too many blocks",
    .meaning = "All blocks of a cooperative launch must be on the GPU at once.",
    .symptoms = "\"too many blocks in cooperative launch\" (720).",
    .evidence = "The grid against the number of blocks that the GPU's multiprocessors can hold.",
    .remedy = "Size the grid as cudaOccupancyMaxActiveBlocksPerMultiprocessor times the multiprocessor count, and loop "
              "in the kernel.",
    .codes = {"CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE"},
});

// Its blocks wait for each other, so all must be on the GPU at once.
std::optional<Diagnosis> cooperative_too_large(const RefusedLaunch& refused) {
  using enum DeviceAttribute;
  const Launch& launch = refused.launch;
  const std::optional<uint64_t> processors = refused.limit(multiprocessors);
  if (!launch.cooperative || !processors) return std::nullopt;
  const uint64_t by_threads = refused.limit(threads_per_multiprocessor).value_or(UINT64_MAX) / launch.block.count();
  const uint64_t each = refused.needs.resident_blocks.value_or(
      std::min(by_threads, refused.limit(blocks_per_multiprocessor).value_or(by_threads)));
  const uint64_t most = capped_product(each, *processors);
  const bool over = launch.grid.count() > most;
  if (!over && !refused.failure.has_result(result::kCooperativeLaunchTooLarge)) return std::nullopt;
  Diagnosis found(kLaunchCooperativeTooLarge, over ? Confidence::proven : Confidence::likely,
                  "a cooperative launch of {} has {} blocks, and this GPU can hold {} at once", refused.name,
                  launch.grid.count(), over ? fmt::format("at most {}", most) : "fewer");
  found.because("All its blocks must run together. The GPU has {}, each with room for at most {} of them.",
                counted(*processors, "multiprocessor"), each);
  found.fact("blocks", launch.grid.count()).fact("limit", most);
  found.fix(Audience::author,
            "size the grid as cudaOccupancyMaxActiveBlocksPerMultiprocessor times the multiprocessors, and loop in the "
            "kernel");
  return found;
}

}  // namespace cudatrace
