#include "shim/sources/torch_pool.h"

#include <utility>

#include "shim/base/text.h"
#include "shim/core/driver.h"
#include "shim/core/stack.h"
#include "shim/evidence/failure.h"
#include "shim/evidence/memory_state.h"
#include "shim/sources/check.h"
#include "shim/track/tensors.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

// A mangled name spells out its parameters, so a release that changes them is simply not followed.
constexpr const char* kUsageReport = "_ZN3c1027reportMemoryUsageToProfilerEPvlmmNS_6DeviceE";
constexpr const char* kRefusalReport = "_ZN3c1027reportOutOfMemoryToProfilerElmmNS_6DeviceE";

// Two bytes, a type and an index. The whole register is passed on, in case a release widens them.
struct TorchDevice {
  uint64_t word;

  [[nodiscard]] int32_t index() const { return static_cast<uint8_t>(word >> 8); }
  [[nodiscard]] bool is_gpu() const { return static_cast<uint8_t>(word) == 1 && index() <= INT8_MAX; }
};

// This outlives a fork, as the rewritten imports do.
constinit struct {
  std::atomic<uint64_t> report_usage = 0;
  std::atomic<uint64_t> report_refusal = 0;
  std::atomic<uint64_t> library = 0;
  std::atomic<uint64_t> offered_library = 0;
} torch;

constinit thread_local format::Time last_pool_answer = 0;

// Only a backward pass and a program in C++, which have no Python frames, need the native ones.
[[gnu::noinline]] format::Id new_stack_of_tensor(Thread& thread) {
  format::Id stack = add_python_frames(0, false);
  if (stack == 0) arch::with_own_registers([&](const Registers& own) { stack = record_stack(thread, own, false); });
  return stack;
}

void note_tensor(uint64_t address, int64_t size, const PoolTotals& totals) {
  const Visit visit(Visit::kIfOpen);
  Thread* thread = visit.thread();
  if (thread == nullptr) return;
  if (thread->checks_calls && checker() != nullptr) [[unlikely]]
    checker()->pooled_tensor(address, size, {thread->last_time, thread->id, size < 0 ? 0 : stack_of_tensor(*thread)});
  if (size < 0) return end_tensor(*thread, address, totals);
  add_tensor(*thread, address, size, stack_of_tensor(*thread), totals);
  last_pool_answer = thread->last_time;
}

void note_refusal(uint64_t bytes, const PoolTotals& totals) {
  const Visit visit(Visit::kIfOpen);
  Thread* thread = visit.thread();
  if (thread == nullptr) return;
  count_failure();
  const format::Time time = thread->stamp();
  note_pool_totals(time, totals);
  record_pool_refusal(*thread, {.call = {time, thread->id},
                                .since = std::exchange(last_pool_answer, time),
                                .context = current_context(),
                                .bytes = bytes,
                                .device = totals.device,
                                .stack = record_stack_here(*thread)});
}

[[gnu::flatten, gnu::hot]] void hear_usage(uint64_t address, int64_t size, uint64_t allocated, uint64_t reserved,
                                           TorchDevice device) {
  arch::order_loads();  // The caller's load of its import, which was rewritten after `torch` was set, comes first.
  if (device.is_gpu() && address != 0) note_tensor(address, size, {device.index(), allocated, reserved, torch.library});
  pointer<decltype(hear_usage)>(torch.report_usage)(address, size, allocated, reserved, device);
}

void hear_refusal(int64_t bytes, uint64_t allocated, uint64_t reserved, TorchDevice device) {
  arch::order_loads();
  if (device.is_gpu()) note_refusal(bytes, {device.index(), allocated, reserved, torch.library});
  pointer<decltype(hear_refusal)>(torch.report_refusal)(bytes, allocated, reserved, device);
}

template <class Visitor>
void for_each_torch_allocator(Visitor visit) {
  for_each_loaded([&](const dl_phdr_info& info) {
    if (info.dlpi_name != nullptr && starts_with(base_name(info.dlpi_name), "libc10_cuda")) visit(LoadedElf(info));
    return false;
  });
}

LoadedElf::Import import_named(const LoadedElf& library, const char* name) {
  LoadedElf::Import found{};
  library.for_each_import([&](const LoadedElf::Import& import) {
    if (equal(import.name, name)) found = import;
  });
  return found;
}

// Where a call through that import ends up; 0 unless that is certain. An import that is bound lazily still points into
// its own library, and a call to that address would bind it over the hook.
uint64_t destination_of(const LoadedElf& library, const LoadedElf::Import& import) {
  if (import.slot == nullptr) return 0;
  if (!library.contains(*import.slot)) return *import.slot;
  uint64_t found = 0;
  int definitions = 0;
  for_each_loaded([&](const dl_phdr_info& info) {
    const LoadedElf::Symbol symbol = LoadedElf(info).find(import.name);
    definitions += symbol.address != 0 ? 1 : 0;
    if (symbol.is_function) found = symbol.address;
    return false;
  });
  return definitions == 1 ? found : 0;
}

bool hook_allocator(const LoadedElf& library) {
  const LoadedElf::Import usage = import_named(library, kUsageReport);
  const LoadedElf::Import refusal = import_named(library, kRefusalReport);
  torch.report_usage = destination_of(library, usage);
  torch.report_refusal = destination_of(library, refusal);
  if (torch.report_usage == 0 || torch.report_refusal == 0) return false;
  torch.library = library.begin();
  library.redirect(usage, address(&hear_usage));
  library.redirect(refusal, address(&hear_refusal));
  return true;
}

// The hooks have one pair of functions to go on to, so of several copies of PyTorch only one is followed.
bool wants_hooks() {
  bool is_loaded = false;
  bool is_hooked = false;
  for_each_torch_allocator([&](const LoadedElf& library) {
    is_loaded = true;
    is_hooked = is_hooked || library.begin() == torch.library;
  });
  return is_loaded && !is_hooked;
}

}  // namespace

format::Id stack_of_tensor(Thread& thread) {
  const format::Id line = cached_python_stack(0);
  return line != 0 ? line : new_stack_of_tensor(thread);
}

uint64_t import_of_torch(const char* name) {
  const LoadedElf::Import import = import_named(loaded_at(torch.library), name);
  return import.slot != nullptr ? *import.slot : 0;
}

void offer_torch_to_checker() {
  const uint64_t library = torch.library.load(std::memory_order_relaxed);
  if (library == torch.offered_library.load(std::memory_order_relaxed)) return;
  if (torch.offered_library.exchange(library) == library) return;
  if (const LoadedElf found = loaded_at(library)) checker()->found_torch(found.path(), found.bias());
}

bool listen_to_torch_pool() {
  if (settings().disables(format::Hook::torch) || !wants_hooks()) return true;
  const LoaderPause pause(LoaderPause::kAsLongAsItTakes);
  if (!pause) return false;
  bool done = !wants_hooks();
  for_each_torch_allocator([&](const LoadedElf& library) { done = done || hook_allocator(library); });
  return true;
}

}  // namespace cudatrace::shim
