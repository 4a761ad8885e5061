// Questions about an address.
#include <algorithm>

#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

// An address that CUDA does not know gets zeros.
CUresult pointer_attribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  const std::optional<Allocation> found = allocation_at(address);
  const Allocation allocation = found.value_or(Allocation{});
  const bool is_managed = allocation.kind == Allocation::Kind::managed;
  auto* narrow = static_cast<int*>(out);
  auto* wide = static_cast<uint64_t*>(out);
  switch (attribute) {
    case CU_POINTER_ATTRIBUTE_CONTEXT:
      return store(wide, address_of(allocation.context));
    case CU_POINTER_ATTRIBUTE_MEMORY_TYPE:
      if (!found) return store(narrow, 0);
      return store(narrow, allocation.is_host() ? CU_MEMORYTYPE_HOST : CU_MEMORYTYPE_DEVICE);
    case CU_POINTER_ATTRIBUTE_DEVICE_POINTER:
      return store(wide, found ? address : 0);
    case CU_POINTER_ATTRIBUTE_HOST_POINTER:
      return store(wide, allocation.is_host() || is_managed ? address : 0);
    case CU_POINTER_ATTRIBUTE_IS_MANAGED:
      return store(narrow, is_managed);
    case CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL:
      return store(narrow, found ? allocation.device->ordinal : CU_DEVICE_INVALID);
    case CU_POINTER_ATTRIBUTE_RANGE_START_ADDR:
      return store(wide, allocation.begin);
    case CU_POINTER_ATTRIBUTE_RANGE_SIZE:
      return store(wide, allocation.size);
    default:
      return CUDA_ERROR_INVALID_VALUE;
  }
}

}  // namespace

FAKE_API cuPointerGetAttribute(void* out, CUpointer_attribute attribute, CUdeviceptr address) {
  FAKE_ENTER(init);
  return allocation_at(address) ? pointer_attribute(out, attribute, address) : CUDA_ERROR_INVALID_VALUE;
}

FAKE_API cuPointerGetAttributes(unsigned count, CUpointer_attribute* attributes, void** out, CUdeviceptr address) {
  FAKE_ENTER(init);
  for (unsigned i = 0; i < count; ++i) FAKE_TRY(pointer_attribute(out[i], attributes[i], address));
  return CUDA_SUCCESS;
}

FAKE_API cuMemGetAddressRange_v2(CUdeviceptr* begin, size_t* size, CUdeviceptr address) {
  FAKE_ENTER(healthy_context);
  const std::optional<Allocation> allocation = allocation_at(address);
  if (!allocation) return CUDA_ERROR_NOT_FOUND;
  store(begin, allocation->begin);
  store(size, allocation->size);
  return CUDA_SUCCESS;
}

FAKE_API cuMemHostGetDevicePointer_v2(CUdeviceptr* out, void* memory, unsigned /*flags*/) {
  FAKE_ENTER(healthy_context);
  const std::optional<Allocation> allocation = allocation_at(address_of(memory));
  return allocation && allocation->is_host() ? store(out, address_of(memory)) : CUDA_ERROR_INVALID_VALUE;
}

}  // namespace cudatrace::fake
