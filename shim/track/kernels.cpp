#include "shim/track/kernels.h"

#include <cstdlib>

#include "shim/base/table.h"
#include "shim/core/driver.h"
#include "shim/track/objects.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

constexpr size_t kLongestName = 8 * KiB;
constexpr size_t kMostParameters = 128;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<Kernel, 1 << 18> by_handle;
  std::atomic<format::Id> last_id = 0;
  std::atomic<uint32_t> epoch = 0;
} kernels;

std::string_view name_of(const Kernel& kernel) { return item_of(*kernel.record, ItemType::name); }

// With eager loading most kernels that are looked up never run, so those that do may take other room.
Kernel* add_kernel(format::Kernel record, std::string_view name, bool is_library_kernel, bool is_used) {
  const auto fill = [&](Items& items) {
    if (!name.empty()) items.add(ItemType::name, name);
  };
  record.id = ++kernels.last_id;
  record.time = now();
  format::Kernel* written = is_used || fullness(Pool::kernels) < 70 ? try_append(Pool::kernels, record, fill) : nullptr;
  Kernel* kernel = written != nullptr ? make<Kernel>() : nullptr;
  if (kernel != nullptr) {
    kernel->record = written;
    kernel->id = record.id;
    kernel->image = record.image;
    kernel->is_library_kernel = is_library_kernel;
  } else {
    count_dropped(format::Dropped::kernels);
  }
  const Lock lock(kernels.mutex);
  return kernels.by_handle.put(record.handle, kernel) ? kernel : nullptr;
}

void set_kernel(Call& call, Kernel* kernel) {
  call.kernel = kernel;
  if (kernel == nullptr) return;
  call.record.kernel = kernel->id;
  call.record.image = kernel->image;
}

// Sets `is_library_kernel` to whichever kind of handle the driver takes it for.
std::string_view ask_name(uint64_t handle, bool& is_library_kernel) {
  const char* name = nullptr;
  for (const bool as_kernel : {is_library_kernel, !is_library_kernel}) {
    if ((as_kernel ? driver.cuKernelGetName : driver.cuFuncGetName)(&name, handle) != kSuccess) continue;
    is_library_kernel = as_kernel;
    return readable_string(address(name), kLongestName);
  }
  return {};
}

// The driver ends the list with an error, and logs it. Where the user is reading that log, the layout is not worth it.
bool ask_layout(const Kernel& kernel, Words<2 * kMostParameters>& parameters) {
  const uint64_t handle = kernel.record->handle;
  const DriverFunction& get_info = kernel.is_library_kernel ? driver.cuKernelGetParamInfo : driver.cuFuncGetParamInfo;
  size_t count = kMostParameters;
  const bool counted = (kernel.is_library_kernel ? driver.cuKernelGetParamCount : driver.cuFuncGetParamCount)(
                           handle, &count) == kSuccess;
  if (!get_info || (!counted && getenv("CUDA_LOG_FILE") != nullptr)) return false;
  for (size_t index = 0; index < std::min(count, kMostParameters); ++index) {
    size_t offset = 0;
    size_t size = 0;
    const int result = get_info(handle, index, &offset, &size);
    if (result != kSuccess) return result == result::kInvalidValue;
    parameters.push(offset, size);
  }
  return true;
}

[[gnu::noinline]] const ParameterLayout* learn_layout(Kernel& kernel) {
  const ParameterLayout* old = kernel.layout;
  ParameterLayout fresh{.epoch = kernels.epoch};
  Words<2 * kMostParameters> parameters;
  fresh.is_known = ask_layout(kernel, parameters);
  for (auto rest = parameters.view(); fresh.is_known && !rest.empty() && fresh.count < fresh.parameters.size();
       rest = rest.subspan(2)) {
    if (rest[0] >= kMostArgumentBytes) break;
    const auto size = static_cast<uint16_t>(std::min(rest[1], kMostArgumentBytes - rest[0]));
    fresh.parameters[fresh.count++] = {static_cast<uint16_t>(rest[0]), size};
    fresh.size = std::max<uint16_t>(fresh.size, rest[0] + size);
  }
  const auto same = [](ParameterLayout::Parameter a, ParameterLayout::Parameter b) {
    return a.offset == b.offset && a.size == b.size;
  };
  if (old != nullptr && old->is_known == fresh.is_known &&
      std::ranges::equal(old->parameters, fresh.parameters, same)) {
    shared(old->epoch).store(fresh.epoch, std::memory_order_relaxed);
    return old;
  }
  auto* layout = make<ParameterLayout>();
  if (layout == nullptr) return nullptr;
  *layout = fresh;
  if (fresh.is_known) {
    const format::Kernel& known = *kernel.record;
    const format::Kernel record{known.id,   known.image, known.handle, known.module, known.context,
                                known.time, 0,           known.stack};
    try_append(Pool::kernels, record, [&](Items& items) { items.add(ItemType::words, parameters.view()); });
  }
  kernel.layout = layout;
  return layout;
}

bool is_current(const ParameterLayout* layout) {
  return layout != nullptr &&
         shared(layout->epoch).load(std::memory_order_relaxed) == kernels.epoch.load(std::memory_order_relaxed);
}

// For a handle that is new to the shim, or may have changed hands.
[[gnu::noinline]] Kernel* ask_about(const Call& call, uint64_t handle, Kernel* known) {
  if (known == nullptr && fullness(Pool::kernels) >= 99) return nullptr;
  bool is_library_kernel = known != nullptr && known->is_library_kernel;
  const std::string_view name = ask_name(handle, is_library_kernel);
  if (known != nullptr && (name.empty() || name == name_of(*known))) return known;
  return add_kernel({.handle = handle, .context = is_library_kernel ? 0 : call.record.context}, name, is_library_kernel,
                    true);
}

}  // namespace

void track_get_kernel(Call& call) {
  const uint64_t handle = call[Role::handle];
  const auto module = find_object(call.info.kind, call[Role::parent]);
  if (module) call.record.image = static_cast<format::Id>(module->parent);
  if (handle == 0) return;
  const bool is_library_kernel = call.info.kind == ObjectKind::library;
  const std::string_view name = readable_string(call[Role::name], kLongestName);
  Kernel* kernel = kernels.by_handle.find(handle);
  const bool is_same = kernel != nullptr && kernel->record->module == call[Role::parent] && name_of(*kernel) == name &&
                       (!module || kernel->record->time > module->created.time);
  if (!is_same) {
    const format::Kernel record{.image = call.record.image,
                                .handle = handle,
                                .module = call[Role::parent],
                                .context = is_library_kernel || !module ? 0 : module->context,
                                .stack = call.record.stack};
    kernel = add_kernel(record, name, is_library_kernel, false);
  }
  set_kernel(call, kernel);
}

void track_kernel_use(Call& call) {
  set_kernel(call, kernels.by_handle.find(call[Role::kernel]));
  const uint64_t function = call[Role::handle];
  if (call.kernel == nullptr || function == 0 || function == call[Role::kernel]) return;
  if (const Kernel* known = kernels.by_handle.find(function); known != nullptr && known->origin == call.kernel) return;
  const format::Kernel& origin = *call.kernel->record;
  const format::Kernel record{.image = origin.image,
                              .handle = function,
                              .module = origin.module,
                              .context = current_context(),
                              .stack = origin.stack};
  if (Kernel* kernel = add_kernel(record, name_of(*call.kernel), false, false)) kernel->origin = call.kernel;
}

bool accepted_kernel_handle(const Call& call) {
  constexpr std::array<int32_t, 6> kAboutTheLaunch = {kSuccess,
                                                      result::kInvalidValue,
                                                      result::kOutOfMemory,
                                                      result::kLaunchOutOfResources,
                                                      result::kCooperativeLaunchTooLarge,
                                                      result::kInvalidClusterSize};
  return std::ranges::count(kAboutTheLaunch, call.record.result) != 0 && call.record.context != 0;
}

void identify_kernel(Call& call, uint64_t handle) {
  Kernel* kernel = kernels.by_handle.find(handle);
  if (kernel == nullptr || !is_current(kernel->layout.load(std::memory_order_acquire))) {
    // "Invalid value" may also have been said before the handle was looked at.
    const bool may_ask = handle != 0 && accepted_kernel_handle(call) &&
                         (kernel != nullptr || call.record.result != result::kInvalidValue);
    if (may_ask) kernel = ask_about(call, handle, kernel);
  }
  set_kernel(call, kernel);
}

const Kernel* familiar_kernel(uint64_t handle) {
  const Kernel* kernel = kernels.by_handle.find(handle);
  const bool is_familiar =
      kernel != nullptr && kernel->has_run.load(std::memory_order_relaxed) && is_current(kernel->layout);
  return is_familiar ? kernel : nullptr;
}

const ParameterLayout* layout_of(Kernel& kernel) {
  const ParameterLayout* layout = kernel.layout.load(std::memory_order_acquire);
  if (!is_current(layout)) layout = learn_layout(kernel);
  return layout != nullptr && layout->is_known ? layout : nullptr;
}

const ParameterLayout* known_layout_of(const Kernel* kernel) {
  const ParameterLayout* layout = kernel != nullptr ? kernel->layout.load() : nullptr;
  return is_current(layout) && layout->is_known ? layout : nullptr;
}

void distrust_kernel_handles() { ++kernels.epoch; }

}  // namespace cudatrace::shim
