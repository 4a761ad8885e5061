// A correct program that fails when it is built for another GPU than the one it runs on.

#include <cstdio>
#include <cstdlib>

__global__ void fill(float* values, int count, float value) {
  const int index = blockIdx.x * blockDim.x + threadIdx.x;
  if (index < count) values[index] = value;
}

void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::fprintf(stderr, "CUDA error: %s\n", cudaGetErrorString(status));
  std::exit(1);
}

void initialize(float* values, int count) {
  constexpr int threads = 256;
  fill<<<(count + threads - 1) / threads, threads>>>(values, count, 1.0f);
  check(cudaGetLastError());
}

int main() {
  constexpr int count = 1 << 20;
  float* values = nullptr;
  check(cudaMalloc(&values, count * sizeof(float)));
  initialize(values, count);
  check(cudaDeviceSynchronize());
  check(cudaFree(values));
  std::puts("done");
}
