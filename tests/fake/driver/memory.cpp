#include "tests/fake/driver/memory.h"

#include <sys/mman.h>

#include <algorithm>
#include <map>

namespace cudatrace::fake {
namespace {

using Kind = Allocation::Kind;
constexpr uint64_t kAlignment = 512;
constexpr uint64_t kLargePage = 2 << 20;
constexpr uint64_t kPoolChunk = 32 << 20;

struct AddressSpace {
  std::map<CUdeviceptr, Allocation> allocations;
  std::multimap<uint64_t, CUdeviceptr> freed_by_size;  // reused at once, as the real driver's are
  CUdeviceptr next = 0x7000'0000'0000;
  uint64_t pinned_bytes = 0;
};

AddressSpace& address_space() {
  static auto* const space = new AddressSpace;
  return *space;
}

uint64_t footprint(uint64_t size) { return round_up(size, size >= kLargePage ? kLargePage : kAlignment); }

CUresult add_host_memory(CUdeviceptr begin, uint64_t size, Kind kind) {
  Context* context = current_context();
  add_allocation({.kind = kind, .begin = begin, .size = size, .context = context, .device = context->device});
  return CUDA_SUCCESS;
}

CUresult check_pinnable(uint64_t size) {
  const auto limit = static_cast<uint64_t>(setup().driver.number("pinnable", int64_t{64} << 30));
  const auto lock = lock_driver();
  return size > limit - address_space().pinned_bytes ? CUDA_ERROR_OUT_OF_MEMORY : CUDA_SUCCESS;
}

CUresult allocate_on_host(void** out, uint64_t size, Kind kind) {
  if (out == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  FAKE_TRY(check_unsafe_during_capture());
  if (kind == Kind::pinned) FAKE_TRY(check_pinnable(size));
  void* memory = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return CUDA_ERROR_OUT_OF_MEMORY;
  *out = memory;
  return add_host_memory(address_of(memory), size, kind);
}

CUresult release(CUdeviceptr address, std::initializer_list<Kind> kinds) {
  if (address == 0) return CUDA_SUCCESS;
  const auto lock = lock_driver();
  const std::optional<Allocation> allocation = allocation_at(address);
  if (!allocation || allocation->begin != address || std::ranges::count(kinds, allocation->kind) == 0) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "Pointer is not the start of an allocation");
  }
  remove_allocation(*allocation);
  return CUDA_SUCCESS;
}

CUresult require_feature(CUdevice_attribute attribute) {
  return current_context()->device->attributes[attribute] != 0 ? CUDA_SUCCESS : CUDA_ERROR_NOT_SUPPORTED;
}

}  // namespace

CUresult allocate_on_device(CUdeviceptr* out, uint64_t size, Kind kind) {
  if (out == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  const auto lock = lock_driver();
  Context* context = current_context();
  Device& device = *context->device;
  if (size > device.gpu->memory) return device.take(size);
  if (kind == Kind::pool) {
    const uint64_t needed = std::max(round_up(device.pool_used + footprint(size), kPoolChunk), device.pool_reserved);
    FAKE_TRY(device.take(needed - device.pool_reserved));
    device.pool_reserved = needed;
    device.pool_used += footprint(size);
  } else {
    FAKE_TRY(device.take(footprint(size)));
  }
  *out = reserve_addresses(size);
  add_allocation({.kind = kind, .begin = *out, .size = size, .context = context, .device = &device});
  return CUDA_SUCCESS;
}

std::optional<Allocation> allocation_at(CUdeviceptr address) {
  const auto lock = lock_driver();
  const auto& allocations = address_space().allocations;
  const auto after = allocations.upper_bound(address);
  if (after == allocations.begin()) return std::nullopt;
  const Allocation& candidate = std::prev(after)->second;
  return address - candidate.begin < candidate.size ? std::optional(candidate) : std::nullopt;
}

bool is_mapped(CUdeviceptr address, uint64_t bytes) {
  const std::optional<Allocation> allocation = allocation_at(address);
  if (!allocation) return false;
  if (allocation->holds(address, bytes)) return true;
  const CUdeviceptr end = allocation->begin + allocation->size;
  return allocation->kind == Kind::mapping && is_mapped(end, bytes - (end - address));
}

CUdeviceptr reserve_addresses(uint64_t size) {
  const auto lock = lock_driver();
  AddressSpace& space = address_space();
  if (const auto freed = space.freed_by_size.find(footprint(size)); freed != space.freed_by_size.end()) {
    return space.freed_by_size.extract(freed).mapped();
  }
  const CUdeviceptr begin = round_up(space.next, size >= kLargePage ? kLargePage : kAlignment);
  space.next = begin + footprint(size);
  return begin;
}

void add_allocation(const Allocation& allocation) {
  const auto lock = lock_driver();
  address_space().allocations[allocation.begin] = allocation;
  if (allocation.is_host()) address_space().pinned_bytes += allocation.size;
}

void remove_allocation(const Allocation& allocation) {
  const auto lock = lock_driver();
  AddressSpace& space = address_space();
  const uint64_t bytes = footprint(allocation.size);
  if (allocation.is_host()) space.pinned_bytes -= allocation.size;
  if (allocation.kind == Kind::device) allocation.device->used -= bytes;
  if (allocation.kind == Kind::pool) allocation.device->pool_used -= bytes;
  if (allocation.kind == Kind::device || allocation.kind == Kind::pool)
    space.freed_by_size.emplace(bytes, allocation.begin);
  // Driver 580 keeps the addresses of a small pinned buffer reserved, and gives back those of a large one.
  if (allocation.kind == Kind::pinned && allocation.size < kLargePage) {
    mprotect(reinterpret_cast<void*>(allocation.begin), allocation.size, PROT_NONE);
  } else if (allocation.kind == Kind::pinned || allocation.kind == Kind::managed) {
    munmap(reinterpret_cast<void*>(allocation.begin), allocation.size);
  }
  space.allocations.erase(allocation.begin);
}

void free_memory_of(const Context& context) {
  const auto lock = lock_driver();
  for (const auto& [begin, allocation] : std::map(address_space().allocations)) {
    if (allocation.context == &context) remove_allocation(allocation);
  }
}

FAKE_API cuMemGetInfo_v2(size_t* free, size_t* total) {
  FAKE_ENTER(healthy_context);
  store(free, current_context()->device->free_bytes());
  store(total, current_context()->device->gpu->memory);
  return CUDA_SUCCESS;
}

FAKE_API cuMemAlloc_v2(CUdeviceptr* out, size_t size) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(check_unsafe_during_capture());
  return allocate_on_device(out, size, Kind::device);
}

FAKE_API cuMemAllocPitch_v2(CUdeviceptr* out, size_t* pitch, size_t width, size_t height, unsigned /*element*/) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(check_unsafe_during_capture());
  FAKE_TRY(store(pitch, round_up(width, kAlignment)));
  return allocate_on_device(out, *pitch * height, Kind::device);
}

FAKE_API cuMemAllocManaged(CUdeviceptr* out, size_t size, unsigned /*flags*/) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(require_feature(CU_DEVICE_ATTRIBUTE_MANAGED_MEMORY));
  return allocate_on_host(reinterpret_cast<void**>(out), size, Kind::managed);
}

FAKE_API cuMemFree_v2(CUdeviceptr address) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(check_unsafe_during_capture());
  FAKE_TRY(synchronize());
  return release(address, {Kind::device, Kind::managed, Kind::pool});
}

FAKE_API cuMemAllocAsync(CUdeviceptr* out, size_t size, CUstream handle) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(require_feature(CU_DEVICE_ATTRIBUTE_MEMORY_POOLS_SUPPORTED));
  Stream* stream = nullptr;
  FAKE_TRY(stream_for_work(handle, stream));
  return allocate_on_device(out, size, Kind::pool);
}

FAKE_API cuMemAllocFromPoolAsync(CUdeviceptr* out, size_t size, CUmemoryPool /*pool*/, CUstream handle) {
  return cuMemAllocAsync(out, size, handle);
}

FAKE_API cuMemFreeAsync(CUdeviceptr address, CUstream handle) {
  FAKE_ENTER(healthy_context);
  Stream* stream = nullptr;
  FAKE_TRY(stream_for_work(handle, stream));
  return release(address, {Kind::device, Kind::pool});
}

FAKE_API cuMemHostAlloc(void** out, size_t size, unsigned flags) {
  FAKE_ENTER(healthy_context);
  if ((flags & CU_MEMHOSTALLOC_DEVICEMAP) != 0) FAKE_TRY(require_feature(CU_DEVICE_ATTRIBUTE_CAN_MAP_HOST_MEMORY));
  return allocate_on_host(out, size, Kind::pinned);
}

FAKE_API cuMemAllocHost_v2(void** out, size_t size) {
  FAKE_ENTER(healthy_context);
  return allocate_on_host(out, size, Kind::pinned);
}

FAKE_API cuMemFreeHost(void* memory) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(check_unsafe_during_capture());
  return release(address_of(memory), {Kind::pinned});
}

FAKE_API cuMemHostRegister_v2(void* memory, size_t size, unsigned /*flags*/) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(require_feature(CU_DEVICE_ATTRIBUTE_HOST_REGISTER_SUPPORTED));
  if (memory == nullptr || size == 0) return CUDA_ERROR_INVALID_VALUE;
  if (allocation_at(address_of(memory)) || allocation_at(address_of(memory) + size - 1)) {
    return CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED;
  }
  FAKE_TRY(check_pinnable(size));
  return add_host_memory(address_of(memory), size, Kind::registered);
}

FAKE_API cuMemHostUnregister(void* memory) {
  FAKE_ENTER(healthy_context);
  if (!allocation_at(address_of(memory))) return CUDA_ERROR_HOST_MEMORY_NOT_REGISTERED;
  return release(address_of(memory), {Kind::registered});
}

}  // namespace cudatrace::fake
