#include "tests/fake/driver/counter.h"
#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

struct Side {
  CUmemorytype type;
  CUdeviceptr address;
  uint64_t bytes;
};

Side on_host(const void* memory, uint64_t bytes) { return {CU_MEMORYTYPE_HOST, address_of(memory), bytes}; }
Side on_device(CUdeviceptr address, uint64_t bytes) { return {CU_MEMORYTYPE_DEVICE, address, bytes}; }
Side anywhere(CUdeviceptr address, uint64_t bytes) { return {CU_MEMORYTYPE_UNIFIED, address, bytes}; }

CUresult check_side(const Side& side, bool is_async) {
  if (side.bytes == 0) return CUDA_SUCCESS;
  if (side.address == 0) return refuse(CUDA_ERROR_INVALID_VALUE, "Pointer is NULL");
  if (side.type == CU_MEMORYTYPE_DEVICE || allocation_at(side.address)) {
    return is_mapped(side.address, side.bytes) ? CUDA_SUCCESS
                                               : refuse(CUDA_ERROR_INVALID_VALUE, "Range is not within an allocation");
  }
  // Without unified addressing an asynchronous copy cannot stage pageable memory.
  const bool can_stage = current_context()->device->attributes[CU_DEVICE_ATTRIBUTE_UNIFIED_ADDRESSING] != 0;
  return is_async && !can_stage ? CUDA_ERROR_INVALID_VALUE : CUDA_SUCCESS;
}

CUresult enqueue(std::initializer_list<Side> sides, CUstream handle, bool is_async = true) {
  Stream* stream = nullptr;
  FAKE_TRY(stream_for_work(handle, stream));
  for (const Side& side : sides) FAKE_TRY(check_side(side, is_async));
  for (const Side& side : sides) {
    if (side.bytes == 0 || !allocation_at(side.address)) continue;
    const Access access{.address = side.address, .copied_bytes = side.bytes};
    if (stream->capture != nullptr) {
      add_to_capture(*stream, {.access = access});
    } else {
      submit(*stream, Work::copy, [&] { execute(access, *stream); });
    }
  }
  return CUDA_SUCCESS;
}

CUresult copy_and_wait(std::initializer_list<Side> sides) {
  FAKE_TRY(enqueue(sides, nullptr, false));
  return synchronize(find_stream(nullptr));
}

CUresult enqueue_2d(const CUDA_MEMCPY2D* copy, CUstream stream, bool is_async) {
  if (copy == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (copy->Height == 0) return CUDA_SUCCESS;
  if (copy->dstMemoryType == CU_MEMORYTYPE_ARRAY) {
    const bool fits = array_holds(copy->dstArray, copy->dstXInBytes + copy->WidthInBytes, copy->dstY + copy->Height);
    return fits && copy->WidthInBytes <= copy->srcPitch ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
  }
  if (copy->Height > 1 && (copy->WidthInBytes > copy->srcPitch || copy->WidthInBytes > copy->dstPitch)) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "Pitch is less than the width");
  }
  const auto side = [copy](CUmemorytype type, const void* host, CUdeviceptr device, size_t pitch, size_t offset) {
    return Side{type, (type == CU_MEMORYTYPE_HOST ? address_of(host) : device) + offset,
                (copy->Height - 1) * pitch + copy->WidthInBytes};
  };
  return enqueue({side(copy->srcMemoryType, copy->srcHost, copy->srcDevice, copy->srcPitch,
                       copy->srcY * copy->srcPitch + copy->srcXInBytes),
                  side(copy->dstMemoryType, copy->dstHost, copy->dstDevice, copy->dstPitch,
                       copy->dstY * copy->dstPitch + copy->dstXInBytes)},
                 stream, is_async);
}

CUresult set_elements(CUdeviceptr address, size_t count, size_t element_size, CUstream stream) {
  if (address % element_size != 0) return CUDA_ERROR_INVALID_VALUE;
  return enqueue({on_device(address, count * element_size)}, stream);
}

}  // namespace

FAKE_API cuMemcpy(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  FAKE_ENTER(healthy_context);
  return copy_and_wait({anywhere(to, bytes), anywhere(from, bytes)});
}

FAKE_API cuMemcpyHtoD_v2(CUdeviceptr to, const void* from, size_t bytes) {
  FAKE_ENTER(healthy_context);
  return copy_and_wait({on_device(to, bytes), on_host(from, bytes)});
}

FAKE_API cuMemcpyDtoH_v2(void* to, CUdeviceptr from, size_t bytes) {
  FAKE_ENTER(healthy_context);
  return copy_and_wait({on_host(to, bytes), on_device(from, bytes)});
}

FAKE_API cuMemcpyDtoD_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes) {
  FAKE_ENTER(healthy_context);
  return enqueue({on_device(to, bytes), on_device(from, bytes)}, nullptr);
}

FAKE_API cuMemcpyAsync(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return enqueue({anywhere(to, bytes), anywhere(from, bytes)}, stream);
}

FAKE_API cuMemcpyHtoDAsync_v2(CUdeviceptr to, const void* from, size_t bytes, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return enqueue({on_device(to, bytes), on_host(from, bytes)}, stream);
}

FAKE_API cuMemcpyDtoHAsync_v2(void* to, CUdeviceptr from, size_t bytes, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return enqueue({on_host(to, bytes), on_device(from, bytes)}, stream);
}

FAKE_API cuMemcpyDtoDAsync_v2(CUdeviceptr to, CUdeviceptr from, size_t bytes, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return enqueue({on_device(to, bytes), on_device(from, bytes)}, stream);
}

FAKE_API cuMemcpy2D_v2(const CUDA_MEMCPY2D* copy) {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(enqueue_2d(copy, nullptr, false));
  return synchronize(find_stream(nullptr));
}

FAKE_API cuMemcpy2DAsync_v2(const CUDA_MEMCPY2D* copy, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return enqueue_2d(copy, stream, true);
}

FAKE_API cuMemsetD8_v2(CUdeviceptr to, unsigned char /*value*/, size_t count) {
  FAKE_ENTER(healthy_context);
  return set_elements(to, count, 1, nullptr);
}

FAKE_API cuMemsetD32_v2(CUdeviceptr to, unsigned /*value*/, size_t count) {
  FAKE_ENTER(healthy_context);
  return set_elements(to, count, 4, nullptr);
}

FAKE_API cuMemsetD8Async(CUdeviceptr to, unsigned char /*value*/, size_t count, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return set_elements(to, count, 1, stream);
}

FAKE_API cuMemsetD32Async(CUdeviceptr to, unsigned /*value*/, size_t count, CUstream stream) {
  FAKE_ENTER(healthy_context);
  return set_elements(to, count, 4, stream);
}

FAKE_API cuMemsetD2D8_v2(CUdeviceptr to, size_t pitch, unsigned char /*value*/, size_t width, size_t height) {
  FAKE_ENTER(healthy_context);
  if (height == 0) return CUDA_SUCCESS;
  return height > 1 && width > pitch ? CUDA_ERROR_INVALID_VALUE
                                     : set_elements(to, (height - 1) * pitch + width, 1, nullptr);
}

}  // namespace cudatrace::fake
