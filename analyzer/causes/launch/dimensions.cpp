// Grids and blocks that the GPU allows for no kernel.
#include <array>

#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"

namespace cudatrace {

const Cause kLaunchZeroDimension = add_cause({
    .id = "launch-zero-dimension",
    .family = kLaunchFamily,
    .title = "A grid or block dimension is zero",
    .meaning =
        "Every dimension must be at least 1. Zero comes from an empty input, or from a division that rounds down.",
    .symptoms = "9 or 1, only for small or empty inputs.",
    .evidence = "The dimensions as they were passed.",
    .remedy = "Round up, as in (n + block - 1) / block, and skip the launch when n is 0.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidConfiguration"},
    .is_absurd_number = true,
});

const Cause kLaunchBlockTooLarge = add_cause({
    .id = "launch-block-too-large",
    .family = kLaunchFamily,
    .title = "A block has too many threads",
    .meaning = "A block may have at most 1,024 threads in all on current GPUs, and each dimension has its own limit. "
               "The kernel does not run.",
    .symptoms = "\"invalid configuration argument\" (9) or \"invalid argument\" (1).",
    .evidence = "The block's dimensions against the GPU's limits.",
    .remedy = "Use smaller blocks and more of them. Check that the grid and the block are not swapped.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidConfiguration"},
    .is_absurd_number = true,
});

const Cause kLaunchGridTooLarge = add_cause({
    .id = "launch-grid-too-large",
    .family = kLaunchFamily,
    .title = "A grid dimension is too large",
    .meaning = "A grid's y and z may be at most 65,535. Only x goes up to 2,147,483,647. The kernel does not run.",
    .symptoms = "9 or 1, only for large inputs.",
    .evidence = "The dimension against its limit.",
    .remedy = "Put the large count in x, or let each block loop over several pieces.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidConfiguration"},
    .is_absurd_number = true,
});

namespace {

using AxisLimits = std::array<DeviceAttribute, 3>;

struct AxisExcess {
  char axis = 'x';
  uint32_t value = 0;
  uint64_t limit = 0;
};

std::optional<AxisExcess> axis_over_limit(const RefusedLaunch& refused, const Dim3& size, const AxisLimits& limits) {
  for (size_t i = 0; i < kAxes.size(); ++i) {
    const std::optional<uint64_t> limit = refused.limit(limits.at(i));
    if (limit && by_axis(size).at(i) > *limit) return AxisExcess{kAxes[i], by_axis(size).at(i), *limit};
  }
  return std::nullopt;
}

void note_if_negative(Diagnosis& found, uint32_t value) {
  if (const auto as_signed = static_cast<int32_t>(value); as_signed < 0) {
    found.because("Read as a signed number that is {}, so the count is negative or has overflowed.", as_signed);
  }
}

}  // namespace

std::optional<Diagnosis> zero_dimension(const RefusedLaunch& refused) {
  const bool no_blocks = refused.launch.grid.count() == 0;
  if (!no_blocks && refused.launch.block.count() != 0) return std::nullopt;
  const auto sizes = by_axis(no_blocks ? refused.launch.grid : refused.launch.block);
  const char axis = kAxes.at(std::ranges::find(sizes, 0U) - sizes.begin());
  Diagnosis found(kLaunchZeroDimension, Confidence::proven, "{} was launched with no {}: its {}'s {} is 0",
                  refused.name, no_blocks ? "blocks" : "threads", no_blocks ? "grid" : "block", axis);
  found.fix(Audience::user, "check whether the input is empty, or very small");
  found.fix(
      Audience::author,
      "skip the launch when there is no work, round up as in (n + block - 1) / block, and give unused dimensions 1");
  return found;
}

std::optional<Diagnosis> block_too_large(const RefusedLaunch& refused) {
  using enum DeviceAttribute;
  const Dim3& block = refused.launch.block;
  const std::optional<uint64_t> most = refused.limit(max_threads_per_block);
  const auto axis = axis_over_limit(refused, block, {max_block_x, max_block_y, max_block_z});
  const bool too_many = most && block.count() > *most;
  if (!too_many && !axis) return std::nullopt;
  Diagnosis found(kLaunchBlockTooLarge, Confidence::proven, "{} was launched with {}, and this GPU allows {}",
                  refused.name,
                  too_many ? fmt::format("{} threads a block", block.count())
                           : fmt::format("a block's {} of {}", axis->axis, axis->value),
                  too_many ? *most : axis->limit);
  if (axis) note_if_negative(found, axis->value);
  found.fact("threads", block.count()).fact("limit", too_many ? *most : axis->limit);
  if (!too_many) {
    found.fix(Audience::author, "keep the block's {} within {}, and put its long side in x", axis->axis, axis->limit);
    return found;
  }
  const uint64_t allowed = std::min(*most, refused.needs.max_threads.value_or(*most));
  found.fix(Audience::author, "launch at most {} threads a block (x times y times z), and more blocks", allowed);
  if (const uint64_t blocks = refused.launch.grid.count(); blocks % kWarp == 0 && blocks <= *most) {
    found.fix(Audience::author, "check that the two are not swapped: the grid comes first, then the block");
  }
  return found;
}

std::optional<Diagnosis> grid_too_large(const RefusedLaunch& refused) {
  using enum DeviceAttribute;
  const auto axis = axis_over_limit(refused, refused.launch.grid, {max_grid_x, max_grid_y, max_grid_z});
  if (!axis) return std::nullopt;
  Diagnosis found(kLaunchGridTooLarge, Confidence::proven,
                  "{} was launched with {} blocks in its grid's {}, and this GPU allows {}", refused.name, axis->value,
                  axis->axis, axis->limit);
  note_if_negative(found, axis->value);
  found.fact("blocks", axis->value).fact("limit", axis->limit);
  found.fix(Audience::user, "use a smaller input or batch");
  const bool x_is_larger = refused.limit(max_grid_x) > axis->limit;
  found.fix(Audience::author, "{}let each block loop over several pieces",
            x_is_larger ? "put the large count in x, or " : "");
  return found;
}

}  // namespace cudatrace
