// A plugin in two parts, which tests build together, apart, and for the wrong GPUs.
#include <cuda_runtime.h>

void integrate(float* data);

#ifndef WITHOUT_KERNEL
namespace physics {
template <int Steps>
__global__ void advance(float* data) {
  data[threadIdx.x] += Steps;
}
}  // namespace physics

void integrate(float* data) { physics::advance<4><<<1, 32>>>(data); }
#endif

#ifndef WITHOUT_CALLER
extern "C" int launches_kernel() {
  float* data = nullptr;
  if (const int result = cudaMalloc(&data, 32 * sizeof(float))) return result;
  integrate(data);
  return cudaGetLastError();
}

extern "C" int launches_wrapper() {
  float* data = nullptr;
  void* arguments[] = {&data};
  return cudaLaunchKernel(reinterpret_cast<const void*>(integrate), 1, 32, arguments, 0, nullptr);
}
#endif
