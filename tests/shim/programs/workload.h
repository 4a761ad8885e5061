// The workload program: `workload NAME` runs one SCENARIO of the files beside this. Its tests hold the expectations.
#pragma once

#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/scenarios/driver.h"

namespace scenario {

inline uint64_t workload_count() {
  const char* count = std::getenv("WORKLOAD_COUNT");
  return count != nullptr ? std::strtoull(count, nullptr, 10) : 100;
}

inline void announce(const char* line) {
  std::puts(line);
  std::fflush(stdout);
}

// Four calls of different kinds.
inline void work_once(CUfunction empty) {
  CUdevice device = 0;
  const CUdeviceptr scratch = allocate(4096);
  CHECK(launch(empty, {}));
  CHECK(cuCtxGetDevice(&device));
  CHECK(cuMemFree(scratch));
}

[[gnu::noinline]] inline CUresult overrun_a_buffer() {
  const CUdeviceptr data = allocate(1000);
  return cuMemsetD8(data, 0, 2000);
}

inline std::string bad_ptx() { return ptx("7.0", "sm_75", "add.u32 a, %tid.x, 1;"); }

template <class Work>
std::vector<std::jthread> start_threads(int count, Work work) {
  CUcontext context = nullptr;
  CHECK(cuCtxGetCurrent(&context));
  std::vector<std::jthread> threads;
  threads.reserve(count);
  for (int i = 0; i < count; ++i) {
    threads.emplace_back([=](const std::stop_token& stop) {
      CHECK(cuCtxSetCurrent(context));
      work(stop);
    });
  }
  return threads;
}

}  // namespace scenario
