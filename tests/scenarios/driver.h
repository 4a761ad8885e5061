// Shorthand for scenarios that use the driver API.
#pragma once

#include <cuda.h>

#include <array>
#include <string>

#include "tests/scenarios/scenario.h"

namespace scenario {

// Starts the driver and makes a device's primary context current.
CUcontext open_device(int ordinal = 0);

CUdeviceptr allocate(size_t bytes);
// Puts new memory behind a reserved address, and returns that address.
CUdeviceptr map_pages(CUdeviceptr address, size_t bytes);
size_t free_bytes();
CUstream create_stream(unsigned flags = CU_STREAM_DEFAULT);
CUevent create_event(unsigned flags = CU_EVENT_DEFAULT);

// kernels.cuh as a fatbin inside this executable: an sm_90 cubin and compute_75 PTX.
const void* kernels_image();

// One of kernels.cuh by its plain name, loaded anew into the current context.
CUfunction kernel(const std::string& name);
std::string mangled(const std::string& name);

// A module with one kernel, `step()`. The body is on line 7, with registers a, b and c.
std::string ptx(const std::string& version, const std::string& target, const std::string& body = "");

struct Shape {
  std::array<unsigned, 3> grid = {1, 1, 1};
  std::array<unsigned, 3> block = {32, 1, 1};
  unsigned shared = 0;
  CUstream stream = nullptr;
};

// Each argument must have the size of its parameter.
template <class... Arguments>
CUresult launch(CUfunction function, const Shape& shape, Arguments... arguments) {
  std::array<void*, sizeof...(Arguments) + 1> pointers = {&arguments...};
  return cuLaunchKernel(function, shape.grid[0], shape.grid[1], shape.grid[2], shape.block[0], shape.block[1],
                        shape.block[2], shape.shared, shape.stream, pointers.data(), nullptr);
}

template <class Work>
CUgraphExec capture(CUstream stream, Work work) {
  CUgraph graph = nullptr;
  CUgraphExec executable = nullptr;
  CHECK(cuStreamBeginCapture(stream, CU_STREAM_CAPTURE_MODE_GLOBAL));
  work();
  CHECK(cuStreamEndCapture(stream, &graph));
  CHECK(cuGraphInstantiate(&executable, graph, 0));
  return executable;
}

}  // namespace scenario
