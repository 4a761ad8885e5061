// The whole path through a shared cudart 13.
#include "tests/scenarios/kernels.cuh"
#include "tests/scenarios/scenario.h"

static float* device_floats(size_t count) {
  float* data = nullptr;
  CHECK(cudaMalloc(&data, count * sizeof(float)));
  return data;
}

SCENARIO(launches_with_chevrons) {
  fill<<<4, 256>>>(device_floats(1024), 1024);
  CHECK(cudaGetLastError());
  CHECK(cudaDeviceSynchronize());
}
