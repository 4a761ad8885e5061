#include "analyzer/model/code/kernel_code.h"

#include "analyzer/model/code/failed_code.h"
#include "analyzer/model/code/recorded_image.h"
#include "analyzer/model/process/attributes.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/work/work_graph.h"
#include "shim/format/marks.h"

namespace cudatrace {
namespace {

using UsesRecord = format::KernelUses;

DeviceLimit limit_at(const Process& process, const Call& launch, uint64_t which, uint64_t default_bytes) {
  DeviceLimit limit{default_bytes};
  const ContextSpan span(process, launch.context, launch.start);
  for (const Call& call : process.calls_between(0, launch.start)) {
    const bool sets_it = call.is_driver() && call.succeeded() && !call.find(Role::kernel) &&
                         call.effect() == Effect::configure && call.find(Role::attribute) == which &&
                         call.find(Role::value);
    if (sets_it && span.contains(call)) limit = {call[Role::value], &call};
  }
  return limit;
}

}  // namespace

KernelCode code_of_launch(const Process& process, const Call& launch) {
  const Kernel* kernel = kernel_of(process, launch);
  const ImageRecord* record = kernel != nullptr ? find_id(process.trace().images, kernel->image) : nullptr;
  if (record == nullptr) return {};
  const RecordedImage image = read_recorded_image(*record);
  const Device* device = process.device_of_context(launch.context, launch.start);
  const Platform platform = platform_of(process, device, launch.start);
  const FatbinEntry* entry = image.chosen_entry(platform);
  KernelCode code;
  if (entry != nullptr) code.entry = entry->code;
  const UsesByKernel all = image.uses(platform);
  if (const auto own = all.find(kernel->name); own != all.end()) code.uses = own->second;
  for (const UsesRecord& kept : process.trace().records<UsesRecord>()) {
    if (kept.kernel != kernel->id) continue;
    code.uses = {(kept.flags & UsesRecord::kRecurses) != 0, (kept.flags & UsesRecord::kAllocates) != 0,
                 (kept.flags & UsesRecord::kFrees) != 0, kept.frame_bytes};
  }
  return code;
}

DeviceLimit stack_limit_at(const Process& process, const Call& launch) {
  constexpr uint64_t kStackSizeLimit = 0;
  return limit_at(process, launch, kStackSizeLimit, uint64_t{1} << 10);
}

DeviceLimit heap_limit_at(const Process& process, const Call& launch) {
  constexpr uint64_t kMallocHeapSizeLimit = 2;
  return limit_at(process, launch, kMallocHeapSizeLimit, uint64_t{8} << 20);
}

}  // namespace cudatrace
