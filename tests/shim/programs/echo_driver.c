// Prints arguments of the kinds that a generic wrapper could damage.
#include <cuda.h>
#include <stdio.h>

CUresult cuIpcOpenMemHandle(CUdeviceptr* out, CUipcMemHandle handle, unsigned flags) {
  printf("struct on the stack: %.64s %u\n", handle.reserved, flags);
  *out = 0;
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuMemPrefetchAsync(CUdeviceptr address, size_t size, CUmemLocation location, unsigned flags, CUstream stream) {
  printf("struct in a register: %llu %zu %d %d %u %p\n", address, size, location.type, location.id, flags,
         (void*)stream);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTexRefSetMipmapLevelClamp(CUtexref texture, float least, float most) {
  printf("floats: %p %g %g\n", (void*)texture, least, most);
  return CUDA_ERROR_INVALID_VALUE;
}

CUresult cuTensorMapEncodeIm2col(CUtensorMap* map, CUtensorMapDataType type, cuuint32_t rank, void* address,
                                 const cuuint64_t* size, const cuuint64_t* strides, const int* lower, const int* upper,
                                 cuuint32_t channels, cuuint32_t pixels, const cuuint32_t* element_strides,
                                 CUtensorMapInterleave interleave, CUtensorMapSwizzle swizzle,
                                 CUtensorMapL2promotion promotion, CUtensorMapFloatOOBfill fill) {
  const int is_null = !map && !address && !size && !strides && !upper && !element_strides;
  printf("many: %d %d %u %d %u %u %d %d %d %d\n", is_null, type, rank, lower ? *lower : 0, channels, pixels, interleave,
         swizzle, promotion, fill);
  return CUDA_ERROR_INVALID_VALUE;
}
