// Launches of which one may fault, for the scenarios that ask which one did.
#pragma once

#include "tests/scenarios/driver.h"

namespace scenario {

inline constexpr size_t kFarAway = size_t{1} << 36;

// Loading a kernel may wait for the GPU, so both are loaded before any is launched.
struct Work {
  CUcontext context = open_device();
  CUfunction fill = kernel("fill");
  CUfunction scatter = kernel("scatter");
  CUdeviceptr data = allocate(4096);

  // A launch may be the call that meets an earlier fault, so the wait at the end is what checks them.
  void innocent(CUstream stream = nullptr) const { launch(fill, {.stream = stream}, data, 32); }
  void write_at(size_t offset, CUstream stream = nullptr) const { launch(scatter, {.stream = stream}, data, offset); }

  CUgraph capture(CUstream stream, size_t offset) const {
    CUgraph graph = nullptr;
    CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
    write_at(1, stream);
    write_at(offset, stream);
    innocent(stream);
    CHECK(cuStreamEndCapture(stream, &graph));
    return graph;
  }
};

}  // namespace scenario
