// Workloads for the driver's launch counter.
#include <sys/wait.h>
#include <unistd.h>

#include <filesystem>

#include "tests/shim/programs/workload.h"

using namespace scenario;

// The fake unmaps a context's counts with it, so a careless read crashes.
SCENARIO(resets_beside_launches) {
  open_device();
  CUcontext own = nullptr;
  CHECK(cuCtxCreate(&own, nullptr, 0, 0));
  CUfunction empty = kernel("empty");
  auto launchers = start_threads(2, [empty](const std::stop_token& stop) {
    while (!stop.stop_requested() && launch(empty, {}) == CUDA_SUCCESS) {
    }
  });
  for (int i = 0; i < 20; ++i) {
    open_device();
    CHECK(launch(kernel("empty"), {}));
    CHECK(cuDevicePrimaryCtxReset(0));
  }
  CHECK(cuCtxDestroy(own));
  launchers.clear();
  announce("ok");
}

SCENARIO(launches_from_threads) {
  open_device();
  CUfunction empty = kernel("empty");
  start_threads(4, [empty](const std::stop_token&) {
    CUstream stream = create_stream(CU_STREAM_NON_BLOCKING);
    for (int i = 0; i < 200; ++i) CHECK(launch(empty, {.stream = stream}));
  });
}

SCENARIO(launches_and_forks) {
  open_device();
  CUfunction empty = kernel("empty");
  CHECK(launch(empty, {}));
  if (fork() == 0) _exit(launch(empty, {}) == CUDA_SUCCESS ? 1 : 0);
  int status = 0;
  wait(&status);
  CHECK(launch(empty, {}));
  const std::filesystem::directory_iterator threads("/proc/self/task");
  std::printf("status %d, %td threads\n", status, std::distance(threads, {}));
}

SCENARIO(waits_for_a_stuck_kernel) {
  open_device();
  CUfunction empty = kernel("empty");
  CHECK(launch(empty, {}));
  CHECK(launch(kernel("wait_for_flag"), {}, allocate(4)));
  CHECK(launch(empty, {}));
  announce("waiting");
  cuCtxSynchronize();
}
