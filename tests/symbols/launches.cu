// Real nvcc launch stubs over a runtime that only reports where it was entered.
namespace {
void (*on_launch)();
}

extern "C" {
void** __cudaRegisterFatBinary(void*) { return nullptr; }
void __cudaRegisterFatBinaryEnd(void**) {}
void __cudaUnregisterFatBinary(void**) {}
char __cudaInitModule(void**) { return 0; }
void __cudaRegisterFunction(void**, const char*, char*, const char*, int, uint3*, uint3*, dim3*, dim3*, int*) {}
unsigned __cudaPushCallConfiguration(dim3, dim3, size_t, CUstream_st*) { return 0; }
cudaError_t __cudaPopCallConfiguration(dim3*, dim3*, size_t*, void*) { return cudaSuccess; }
cudaError_t __cudaGetKernel(cudaKernel_t*, const void*) { return cudaSuccess; }
cudaError_t __cudaLaunchKernel(cudaKernel_t, dim3, dim3, void**, size_t, cudaStream_t) {
  on_launch();
  return cudaSuccess;
}
}

__global__ void fill(float*, int) {}

extern "C" __global__ void plain_fill(float*) {}

namespace grid {
template <class T>
__global__ void scale(T*) {}
}  // namespace grid

void launch_three_kernels(void (*observer)()) {
  on_launch = observer;
  fill<<<1, 1>>>(nullptr, 0);
  plain_fill<<<1, 1>>>(nullptr);
  grid::scale<double><<<1, 1>>>(nullptr);
}
