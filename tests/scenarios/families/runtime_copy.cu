// Copies that the runtime refuses by itself, with no driver call.
#include "tests/scenarios/scenario.h"

static char host[4096];

static void* device_bytes(size_t count) {
  void* data = nullptr;
  CHECK(cudaMalloc(&data, count));
  return data;
}

SCENARIO(source_pitch_is_below_the_width, .cause = "copy-pitch", .fails_with = 12,
         .summary = {"source", "16 bytes", "64 bytes"}) {
  CHECK(cudaMemcpy2D(device_bytes(4096), 64, host, 16, 64, 16, cudaMemcpyHostToDevice));
}

SCENARIO(pitch_equals_the_width) {
  CHECK(cudaMemcpy2D(device_bytes(4096), 64, host, 64, 64, 64, cudaMemcpyHostToDevice));
}

SCENARIO(count_is_given_as_the_direction, .cause = "copy-direction", .fails_with = 21, .summary = {"7, which is no"}) {
  CHECK(cudaMemcpy(device_bytes(4096), host, cudaMemcpyHostToDevice, static_cast<cudaMemcpyKind>(7)));
}
