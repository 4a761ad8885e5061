// Pools, and memory that the program maps itself. A device has one pool, whose handle is the device's address.
#include <algorithm>

#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

constexpr uint64_t kGranularity = 2 << 20;

struct PhysicalMemory {
  Device* device = nullptr;
  uint64_t size = 0;
  int references = 1;  // the handle, and each mapping
};

std::map<CUdeviceptr, PhysicalMemory*>& mapped_memory() {
  static auto* const mappings = new std::map<CUdeviceptr, PhysicalMemory*>;
  return *mappings;
}

PhysicalMemory* find_physical(CUmemGenericAllocationHandle handle) {
  return Handles<PhysicalMemory>::find(reinterpret_cast<void*>(handle));
}

void drop_reference(PhysicalMemory* memory) {
  if (--memory->references > 0) return;
  memory->device->used -= memory->size;
  Handles<PhysicalMemory>::destroy(memory);
}

Device* device_of_pool(CUmemoryPool pool) {
  for (CUdevice ordinal = 0; Device* device = find_device(ordinal); ++ordinal) {
    if (address_of(device) == address_of(pool)) return device;
  }
  return nullptr;
}

}  // namespace

FAKE_API cuDeviceGetMemPool(CUmemoryPool* pool, CUdevice ordinal) {
  FAKE_ENTER(init);
  return find_device(ordinal) == nullptr ? CUDA_ERROR_INVALID_DEVICE : store_handle(pool, find_device(ordinal));
}

FAKE_API cuDeviceGetDefaultMemPool(CUmemoryPool* pool, CUdevice ordinal) { return cuDeviceGetMemPool(pool, ordinal); }

FAKE_API cuMemPoolGetAttribute(CUmemoryPool pool, CUmemPool_attribute attribute, void* value) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  const Device* device = device_of_pool(pool);
  auto* out = static_cast<uint64_t*>(value);
  if (device == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (attribute == CU_MEMPOOL_ATTR_RESERVED_MEM_CURRENT) return store(out, device->pool_reserved);
  return attribute == CU_MEMPOOL_ATTR_USED_MEM_CURRENT ? store(out, device->pool_used) : CUDA_ERROR_INVALID_VALUE;
}

// The pool behaves as if its release threshold were always unlimited: only a trim gives memory back.
FAKE_API cuMemPoolSetAttribute(CUmemoryPool pool, CUmemPool_attribute /*attribute*/, void* /*value*/) {
  FAKE_ENTER(init);
  return device_of_pool(pool) == nullptr ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

FAKE_API cuMemPoolTrimTo(CUmemoryPool pool, size_t keep) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  Device* device = device_of_pool(pool);
  if (device == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const uint64_t kept = std::clamp<uint64_t>(keep, device->pool_used, device->pool_reserved);
  device->used -= device->pool_reserved - kept;
  device->pool_reserved = kept;
  return CUDA_SUCCESS;
}

FAKE_API cuMemGetAllocationGranularity(size_t* granularity, const CUmemAllocationProp* /*properties*/,
                                       CUmemAllocationGranularity_flags /*option*/) {
  FAKE_ENTER(init);
  return store(granularity, kGranularity);
}

FAKE_API cuMemCreate(CUmemGenericAllocationHandle* out, size_t size, const CUmemAllocationProp* properties,
                     unsigned long long /*flags*/) {
  FAKE_ENTER(init);
  if (properties == nullptr || size == 0 || size % kGranularity != 0) return CUDA_ERROR_INVALID_VALUE;
  if (properties->requestedHandleTypes == CU_MEM_HANDLE_TYPE_FABRIC) return CUDA_ERROR_NOT_PERMITTED;
  Device* device = find_device(properties->location.id);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  FAKE_TRY(device->take(size));
  PhysicalMemory* memory = Handles<PhysicalMemory>::create();
  *memory = {.device = device, .size = size};
  return store(out, address_of(memory));
}

FAKE_API cuMemRelease(CUmemGenericAllocationHandle handle) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  PhysicalMemory* memory = find_physical(handle);
  if (memory == nullptr) return CUDA_ERROR_INVALID_VALUE;
  drop_reference(memory);
  return CUDA_SUCCESS;
}

FAKE_API cuMemAddressReserve(CUdeviceptr* out, size_t size, size_t /*alignment*/, CUdeviceptr /*hint*/,
                             unsigned long long /*flags*/) {
  FAKE_ENTER(init);
  return size == 0 || size % kGranularity != 0 ? CUDA_ERROR_INVALID_VALUE : store(out, reserve_addresses(size));
}

FAKE_API cuMemAddressFree(CUdeviceptr address, size_t /*size*/) {
  FAKE_ENTER(init);
  return allocation_at(address) ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

FAKE_API cuMemMap(CUdeviceptr address, size_t size, size_t /*offset*/, CUmemGenericAllocationHandle handle,
                  unsigned long long /*flags*/) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  PhysicalMemory* memory = find_physical(handle);
  if (memory == nullptr || size > memory->size || allocation_at(address)) return CUDA_ERROR_INVALID_VALUE;
  ++memory->references;
  mapped_memory()[address] = memory;
  add_allocation({.kind = Allocation::Kind::mapping, .begin = address, .size = size, .device = memory->device});
  return CUDA_SUCCESS;
}

FAKE_API cuMemSetAccess(CUdeviceptr address, size_t size, const CUmemAccessDesc* /*access*/, size_t /*count*/) {
  FAKE_ENTER(init);
  return is_mapped(address, size) ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

FAKE_API cuMemUnmap(CUdeviceptr address, size_t size) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  for (CUdeviceptr next = address; next < address + size;) {
    const std::optional<Allocation> mapping = allocation_at(next);
    if (!mapping || !mapped_memory().contains(next)) return CUDA_ERROR_INVALID_VALUE;
    drop_reference(mapped_memory().extract(next).mapped());
    remove_allocation(*mapping);
    next += mapping->size;
  }
  return CUDA_SUCCESS;
}

}  // namespace cudatrace::fake
