#include "analyzer/model/kernel_needs.h"

#include "analyzer/image/compatibility.h"
#include "analyzer/image/image.h"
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

uint64_t end_of_parameters(const Words& layout) {
  uint64_t end = 0;
  for (const auto& [offset, size] : layout.pairs()) end = std::max(end, capped_sum(offset, size));
  return end;
}

}  // namespace

KernelNeeds needs_of_kernel(const Failure& failure) {
  KernelNeeds needs;
  if (const auto contents = contents_for_device(failure.image(), failure.device())) {
    const auto kernel = std::ranges::find(contents->kernels, mangled_kernel_name(failure), &ImageKernel::name);
    if (kernel != contents->kernels.end()) learn_from_image(needs, *kernel);
  }
  if (const KernelAttributes* answers = failure.first_evidence(failure.process->trace().kernel_attributes)) {
    learn_from_driver(needs, *answers);
  }
  if (const Kernel* kernel = failure.kernel(); kernel != nullptr && kernel->layout) {
    needs.parameter_bytes = end_of_parameters(*kernel->layout);
  }
  return needs;
}

std::optional<ImageContents> contents_for_device(const ImageRecord* image, const Device* device) {
  if (image == nullptr || device == nullptr || image->device_code.empty()) return std::nullopt;
  try {
    const Image read = read_image(image->device_code);
    const FatbinEntry* best = nullptr;
    std::pair<bool, int> best_rank;
    for (const FatbinEntry& entry : read.entries) {
      const Fit fit = fit_of(entry.code, {.sm = sm_of(*device)});
      const std::pair rank(fit.reason == FitReason::native, entry.code.arch.sm);
      if (fit.runs != Runs::yes || (best != nullptr && rank <= best_rank)) continue;
      best = &entry;
      best_rank = rank;
    }
    if (best == nullptr || !is_readable(*best)) return std::nullopt;
    return read_entry(*best).contents;
  } catch (const InputError&) {
    return std::nullopt;  // a damaged image only means less evidence
  }
}

}  // namespace cudatrace
