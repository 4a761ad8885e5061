// As nvcc builds it by default, with a real static cudart, and again for a fake shared one.
#include <cstdio>

__global__ void clear(float* out) { out[threadIdx.x] = 0; }

int main() {
  float* data = nullptr;
  const cudaError_t result = cudaMalloc(&data, 1024);
  if (result == cudaSuccess) clear<<<dim3(2, 3, 4), dim3(5, 6, 7), 8>>>(data);
  std::printf("%d\n", result);
  return result == cudaSuccess ? 0 : 1;
}
