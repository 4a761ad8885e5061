// Kernels for any scenario. tests/fake/driver/effects.cpp makes those with a name it knows behave alike on the fake.
#pragma once

#include <cassert>

__global__ void empty() {}

__global__ void fill(float* out, int n) {
  const int i = blockIdx.x * blockDim.x + threadIdx.x;
  if (i < n) out[i] = 1.0F;
}

__global__ void scatter(float* out, size_t offset) { out[offset] = 2.0F; }
__global__ void load_wide(const char* in, float4* out) { *out = *reinterpret_cast<const float4*>(in); }
__global__ void lookup(unsigned index) { assert(index < 10); }
__global__ void halt() { __trap(); }

// Runs until raise_flag is launched on another stream, with the same zeroed word.
__global__ void wait_for_flag(volatile int* flag) {
  while (*flag == 0) {
  }
}
__global__ void raise_flag(volatile int* flag) { *flag = 1; }

// At most 128 threads a block.
__global__ void __launch_bounds__(128) bounded(float* out) { out[threadIdx.x] = 1.0F; }

// Has only dynamic shared memory.
__global__ void tile(float* out) {
  extern __shared__ float dynamic_cache[];
  dynamic_cache[threadIdx.x] = 1.0F;
  out[threadIdx.x] = dynamic_cache[0];
}

// Has 32768 bytes of static shared memory.
__global__ void static_tile(float* out) {
  __shared__ volatile float cache[8192];
  cache[threadIdx.x] = 1.0F;
  out[threadIdx.x] = cache[0];
}

// Needs more than 64 registers a thread, so a block of 1024 does not fit.
__global__ void register_hog(float* data) {
  constexpr int kLive = 96;
  float live[kLive];
#pragma unroll
  for (int i = 0; i < kLive; ++i) live[i] = data[i];
  while (live[0] > 1.0F) {
#pragma unroll
    for (int i = 0; i < kLive; ++i) live[i] *= live[(i + 29) % kLive];
  }
#pragma unroll
  for (int i = 0; i < kLive; ++i) data[i] = live[i];
}

// Needs 400000 bytes of stack a thread.
__global__ void deep_stack(float* data, int n) {
  volatile float scratch[100000];
  for (int i = 0; i < n; ++i) scratch[i] = data[i];
  data[0] = scratch[n / 2];
}
