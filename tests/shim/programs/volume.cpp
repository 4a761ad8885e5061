// Long runs. WORKLOAD_COUNT says how long.
#include "tests/shim/programs/workload.h"

using namespace scenario;

namespace {

[[gnu::noinline]] void leak_at_the_start() {
  for (int i = 0; i < 70; ++i) allocate(GiB);
}

// Each value of `path` gives another stack.
[[gnu::noinline]] void fail_along(uint64_t path) {
  if (path <= 1) {
    cuMemFree(8);
  } else if (path % 2 == 0) {
    fail_along(path / 2);
    asm volatile("nop");
  } else {
    fail_along(path / 2);
    asm volatile("nop; nop");
  }
}

}  // namespace

SCENARIO(leaks_then_churns) {
  open_device();
  CUfunction empty = kernel("empty");
  leak_at_the_start();
  for (uint64_t calls = 0, count = workload_count(); calls < count; calls += 4) work_once(empty);
  allocate(16 * GiB);
}

SCENARIO(overruns_after_churn) {
  open_device();
  CUfunction empty = kernel("empty");
  const CUdeviceptr early = allocate(1000);
  for (uint64_t calls = 0, count = workload_count(); calls < count; calls += 4) work_once(empty);
  CHECK(cuMemsetD8(early, 0, 2000));
}

SCENARIO(repeats_one_failure) {
  open_device();
  CUmodule module = nullptr;
  const std::string broken = bad_ptx();
  CUresult result = CUDA_SUCCESS;
  for (uint64_t left = workload_count(); left > 0; --left) result = cuModuleLoadData(&module, broken.c_str());
  CHECK(result);
}

SCENARIO(fails_in_many_places) {
  open_device();
  for (uint64_t path = workload_count(); path > 0; --path) fail_along(path);
}

SCENARIO(keeps_many_allocations) {
  open_device();
  for (uint64_t left = workload_count(); left > 0; --left) allocate(512);
  allocate(free_bytes() + MiB);
}

SCENARIO(never_synchronizes) {
  open_device();
  CUfunction fill = kernel("fill");
  const CUdeviceptr data = allocate(128);
  CHECK(launch(kernel("scatter"), {}, data, size_t{1} << 40));
  for (uint64_t left = workload_count(); left > 0; --left) CHECK(launch(fill, {}, data, 32));
  CHECK(cuCtxSynchronize());
}
