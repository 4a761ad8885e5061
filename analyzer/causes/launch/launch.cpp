#include "analyzer/causes/launch/launch.h"

#include "analyzer/causes/rule.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

CUDATRACE_RULES(kLaunchRules, Rule<RefusedLaunch>, zero_dimension, block_too_large, grid_too_large, bounds_exceeded,
                too_many_registers, shared_memory, cluster_shape, cooperative_too_large, arguments_mismatch);

namespace {

std::optional<RefusedLaunch> as_refused_launch(const Failure& failure) {
  using namespace result;
  const std::optional<Launch> launch = launch_of(failure);
  if (!launch || !failure.has_result({kInvalidValue, kInvalidConfiguration, kLaunchOutOfResources,
                                      kCooperativeLaunchTooLarge, kInvalidClusterSize})) {
    return std::nullopt;
  }
  return RefusedLaunch{failure, *launch, needs_of_kernel(failure), short_kernel_name(failure)};
}

void add_configuration(Diagnosis& found, const RefusedLaunch& refused) {
  const Launch& launch = refused.launch;
  const std::string name = kernel_name(refused.failure);
  const std::string shared =
      launch.shared_bytes != 0 ? fmt::format(", {} bytes of dynamic shared memory", launch.shared_bytes) : "";
  found.evidence.insert(found.evidence.begin(),
                        {.text = fmt::format("The kernel did not run. It was given a grid of {}, blocks of {}{}.",
                                             launch.grid.text(), launch.block.text(), shared)});
  found.subject = name;
  if (!name.empty()) found.fact("kernel", name);
}

}  // namespace

std::optional<uint64_t> RefusedLaunch::limit(DeviceAttribute which) const {
  const Device* device = failure.device();
  const std::optional<uint64_t> value = device != nullptr ? attribute(*device, which) : std::nullopt;
  return value != 0U ? value : std::nullopt;
}

std::string short_kernel_name(const Failure& failure) {
  const std::string name = kernel_name(failure);
  return name.empty() ? "a kernel" : short_name(name);
}

std::optional<Diagnosis> refused_launch(const Failure& failure) {
  const std::optional<RefusedLaunch> refused = as_refused_launch(failure);
  std::optional<Diagnosis> found = refused ? first_answer(kLaunchRules, *refused) : std::nullopt;
  if (found) add_configuration(*found, *refused);
  return found;
}

std::vector<std::string> launch_checks(const Failure& failure) {
  const std::optional<RefusedLaunch> refused = as_refused_launch(failure);
  if (!refused || !refused->limit(DeviceAttribute::max_threads_per_block)) return {};
  const Launch& launch = refused->launch;
  std::vector<std::string> checks = {fmt::format("a grid of {} and blocks of {} are within the GPU's limits",
                                                 launch.grid.text(), launch.block.text())};
  if (const auto most = refused->needs.max_threads; most >= launch.block.count()) {
    checks.push_back(fmt::format("{} allows {} threads a block", refused->name, *most));
  }
  if (const auto most = refused->needs.max_dynamic_shared_bytes) {
    checks.push_back(
        fmt::format("it allows {} bytes of dynamic shared memory, and was given {}", *most, launch.shared_bytes));
  }
  return checks;
}

}  // namespace cudatrace
