#include "analyzer/model/code/kernel_needs.h"

#include "analyzer/model/code/recorded_image.h"
#include "analyzer/model/process/attributes.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {
namespace {

Dim3 as_dim3(const ImageKernel::Shape& shape) { return {shape[0], shape[1], shape[2]}; }

void learn_from_image(KernelNeeds& needs, const ImageKernel& kernel) {
  needs.image_was_read = true;
  needs.parameter_bytes = kernel.parameter_bytes;
  needs.needs_cluster = kernel.needs_cluster;
  if (kernel.max_threads) needs.launch_bound = as_dim3(*kernel.max_threads).count();
  if (kernel.required_threads) needs.required_block = as_dim3(*kernel.required_threads);
  if (kernel.cluster) needs.cluster = as_dim3(*kernel.cluster);
  if (kernel.registers == 0) return;  // PTX
  needs.registers = kernel.registers;
  needs.stack_bytes = kernel.stack_bytes;
  needs.static_shared_bytes = kernel.static_shared_bytes;
}

void learn_from_driver(KernelNeeds& needs, const KernelAttributes& answers) {
  using enum KernelAttribute;
  const auto learn = [&](std::optional<uint64_t>& field, KernelAttribute which) {
    if (const auto value = attribute(answers, which)) field = value;
  };
  learn(needs.registers, registers);
  learn(needs.stack_bytes, local_bytes);
  learn(needs.static_shared_bytes, static_shared_bytes);
  learn(needs.max_threads, max_threads_per_block);
  learn(needs.max_dynamic_shared_bytes, max_dynamic_shared_bytes);
  const auto number = [&](KernelAttribute which) {
    return static_cast<uint32_t>(attribute(answers, which).value_or(0));
  };
  const Dim3 cluster{number(required_cluster_x), number(required_cluster_y), number(required_cluster_z)};
  if (cluster.count() != 0) needs.cluster = cluster;
  needs.needs_cluster = needs.needs_cluster || number(cluster_size_must_be_set) != 0;
  needs.allows_large_clusters = number(non_portable_cluster_allowed) != 0;
  if (answers.resident_blocks >= 0) needs.resident_blocks = answers.resident_blocks;
}

std::vector<ImageKernel> kernels_in_image(const Failure& failure) {
  if (failure.image() == nullptr || failure.device() == nullptr) return {};
  return read_recorded_image(*failure.image()).kernels({.sm = sm_of(*failure.device())});
}

uint64_t end_of_parameters(const Words& layout) {
  uint64_t end = 0;
  for (const auto& [offset, size] : layout.pairs()) end = std::max(end, capped_sum(offset, size));
  return end;
}

}  // namespace

KernelNeeds needs_of_kernel(const Failure& failure) {
  KernelNeeds needs;
  const std::vector<ImageKernel> kernels = kernels_in_image(failure);
  const auto compiled = std::ranges::find(kernels, mangled_kernel_name(failure), &ImageKernel::name);
  if (compiled != kernels.end()) learn_from_image(needs, *compiled);
  if (const KernelAttributes* answers = failure.first_evidence(failure.process->trace().kernel_attributes)) {
    learn_from_driver(needs, *answers);
  }
  if (const Kernel* kernel = failure.kernel(); kernel != nullptr && kernel->layout) {
    needs.parameter_bytes = end_of_parameters(*kernel->layout);
  }
  return needs;
}

}  // namespace cudatrace
