// Kernels that fault, and the calls that return their errors.
#include <thread>
#include <vector>

#include "tests/scenarios/driver.h"

using namespace scenario;

namespace {

constexpr size_t kFarAway = size_t{1} << 36;
constexpr CUdeviceptr kNull = 0;

// Takes its pointer as an extern "C" kernel does, in a parameter of no known type, and stores through the first word.
CUfunction untyped_kernel(const std::string& parameter) {
  const std::string text =
      ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry fill(" + parameter +
      ", .param .u32 n)\n{\n.reg .u64 a;\nld.param.u64 a, [out];\nst.global.u32 [a], 1;\nret;\n}\n";
  CUmodule module = nullptr;
  CUfunction function = nullptr;
  CHECK(cuModuleLoadData(&module, text.c_str()));
  CHECK(cuModuleGetFunction(&function, module, "fill"));
  return function;
}

CUdeviceptr freed_memory() {
  const CUdeviceptr data = allocate(64 * MiB);
  CHECK(cuMemFree(data));
  return data;
}

}  // namespace

SCENARIO(lone_kernel_is_noticed_by_a_copy, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .states = {"compute-sanitizer --kernel-name kne=_Z7scatterPfm "}, .summary = {"^scatter"},
         .never = {"fill\\(", "--sync"}, .alone = true) {
  open_device();
  CUfunction scatter = kernel("scatter");
  const CUdeviceptr data = allocate(4096);
  float first = 0;
  CHECK(launch(kernel("fill"), {}, data, 32));
  CHECK(cuCtxSynchronize());
  CHECK(launch(scatter, {}, data, kFarAway));
  CHECK(cuMemcpyDtoH(&first, data, sizeof first));
}

SCENARIO(two_streams_leave_it_open, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "likely",
         .states = {"Suspect: fill", "Suspect: scatter", "cudatrace run -- "}, .summary = {"one of 2 kernels"},
         .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CUfunction scatter = kernel("scatter");
  const CUdeviceptr data = allocate(4096);
  CUstream second = create_stream(CU_STREAM_NON_BLOCKING);
  CHECK(launch(fill, {.stream = create_stream(CU_STREAM_NON_BLOCKING)}, data, 32));
  CHECK(launch(scatter, {.stream = second}, data, kFarAway));
  CHECK(cuStreamSynchronize(second));
}

SCENARIO(sync_names_a_workers_kernel, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .environment = {"CUDATRACE_SYNC=1"}, .alone = true) {
  CUcontext context = open_device();
  const CUdeviceptr data = allocate(4096);
  CHECK(launch(kernel("fill"), {}, data, 32));
  std::thread([&] {
    CHECK(cuCtxSetCurrent(context));
    CHECK(launch(kernel("scatter"), {}, data, kFarAway));
  }).join();
  CHECK(cuCtxSynchronize());
}

SCENARIO(unused_null_does_not_take_the_blame, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "likely", .summary = {"one of 2 kernels"}, .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CUfunction scatter = kernel("scatter");
  const CUdeviceptr data = allocate(4096);
  CHECK(launch(fill, {}, kNull, 0));
  CHECK(launch(scatter, {}, data, kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(null_that_did_no_harm_before, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "likely",
         .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CUfunction scatter = kernel("scatter");
  const CUdeviceptr data = allocate(4096);
  CUdeviceptr workspace = 0;
  cuMemAlloc(&workspace, 1024 * GiB);
  CHECK(launch(fill, {}, workspace, 0));
  CHECK(cuCtxSynchronize());
  CHECK(launch(fill, {}, workspace, 0));
  CHECK(launch(scatter, {}, data, kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(untyped_null_after_a_failed_pool_allocation, .cause = "allocation-failure-ignored", .fails_with = 700,
         .confidence = "likely", .states = {"cuMemAllocAsync", "1 TiB"}, .alone = true) {
  open_device();
  CUdeviceptr data = 0;
  cuMemAllocAsync(&data, 1024 * GiB, nullptr);
  CHECK(launch(untyped_kernel(".param .u64 out"), {}, data, 1));
  CHECK(cuCtxSynchronize());
}

SCENARIO(null_inside_a_struct_after_a_failed_allocation, .cause = "allocation-failure-ignored", .fails_with = 700,
         .confidence = "likely", .summary = {"zero at byte 0 of argument 1"}, .alone = true) {
  open_device();
  CUdeviceptr data = 0;
  cuMemAlloc(&data, 1024 * GiB);
  CHECK(launch(untyped_kernel(".param .align 8 .b8 out[16]"), {}, std::array<uint64_t, 2>{data, 7}, 1));
  CHECK(cuCtxSynchronize());
}

SCENARIO(zero_beside_a_live_pointer_is_no_null, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "proven", .states = {"allocation had failed earlier"}, .alone = true) {
  open_device();
  const CUdeviceptr data = allocate(4096);
  CUdeviceptr spare = 0;
  cuMemAlloc(&spare, 1024 * GiB);
  CHECK(launch(untyped_kernel(".param .align 8 .b8 out[24]"), {}, std::array<uint64_t, 3>{kFarAway, data, 0}, 1));
  CHECK(cuCtxSynchronize());
}

SCENARIO(host_pointer_singles_a_kernel_out, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "likely", .summary = {"probably fill", "host memory"}, .environment = {"FAKE_GPUS=88=0"}) {
  open_device();
  std::vector<float> host(32);
  CUfunction empty = kernel("empty");
  CHECK(launch(kernel("fill"), {}, host.data(), 32));
  CHECK(launch(empty, {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(host_pointer_is_legal_on_this_gpu, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "likely", .summary = {"one of 2 kernels"}, .environment = {"FAKE_GPUS=88=1"}) {
  open_device();
  std::vector<float> host(32);
  CUfunction scatter = kernel("scatter");
  CHECK(launch(kernel("fill"), {}, host.data(), 0));
  CHECK(launch(scatter, {}, allocate(4096), kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(pointer_of_the_other_gpu, .cause = "device-mismatch", .fails_with = 700, .confidence = "proven",
         .summary = {"GPU 0, without peer access"},
         .environment = {"FAKE_GPUS=sm=90;sm=90", "FAKE_FAULTS=_Z4fillPfi=700"}) {
  open_device(0);
  const CUdeviceptr data = allocate(4096);
  open_device(1);
  CHECK(launch(kernel("fill"), {}, data, 32));
  CHECK(cuCtxSynchronize());
}

SCENARIO(graph_is_replayed_after_a_free, .cause = "use-after-free", .fails_with = 700, .confidence = "proven",
         .states = {"a graph keeps the pointers"}, .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CUstream stream = create_stream();
  const CUdeviceptr data = allocate(64 * MiB);
  CUgraphExec graph = capture(stream, [&] { CHECK(launch(fill, {.stream = stream}, data, 32)); });
  CHECK(cuGraphLaunch(graph, stream));
  CHECK(cuStreamSynchronize(stream));
  CHECK(cuMemFree(data));
  CHECK(cuGraphLaunch(graph, stream));
  CHECK(cuStreamSynchronize(stream));
}

SCENARIO(graph_owns_its_memory, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .alone = true) {
  open_device();
  CUfunction scatter = kernel("scatter");
  CUstream stream = create_stream();
  CUgraphExec graph = capture(stream, [&] {
    CUdeviceptr data = 0;
    CHECK(cuMemAllocAsync(&data, 4096, stream));
    CHECK(launch(scatter, {.stream = stream}, data, kFarAway));
    CHECK(cuMemFreeAsync(data, stream));
  });
  CHECK(cuGraphLaunch(graph, stream));
  CHECK(cuStreamSynchronize(stream));
}

SCENARIO(freed_pointer_inside_a_struct, .cause = "use-after-free", .fails_with = 700, .confidence = "likely",
         .states = {"byte 0 of argument 1"}, .alone = true) {
  open_device();
  CUfunction fill = untyped_kernel(".param .align 8 .b8 out[16]");
  CHECK(launch(fill, {}, std::array<uint64_t, 2>{freed_memory(), 7}, 1));
  CHECK(cuCtxSynchronize());
}

SCENARIO(freed_address_is_allocated_again, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .alone = true) {
  open_device();
  CUfunction scatter = kernel("scatter");
  freed_memory();
  CHECK(launch(scatter, {}, allocate(64 * MiB), kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(memory_is_freed_behind_the_kernel, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "proven", .alone = true) {
  open_device();
  CUfunction scatter = kernel("scatter");
  CUstream stream = create_stream();
  CUdeviceptr data = 0;
  CHECK(cuMemAllocAsync(&data, 4096, stream));
  CHECK(launch(scatter, {.stream = stream}, data, kFarAway));
  cuMemFreeAsync(data, stream);
  CHECK(cuStreamSynchronize(stream));
}

SCENARIO(pointer_from_before_a_reset, .cause = "used-after-reset", .fails_with = 700, .confidence = "proven",
         .states = {"CtxReset"}, .alone = true) {
  open_device();
  const CUdeviceptr data = allocate(16 * GiB);  // so large that the new context's own memory cannot cover it
  CHECK(cuDevicePrimaryCtxReset(0));
  open_device();
  CHECK(launch(kernel("fill"), {}, data + 8 * GiB, 32));
  CHECK(cuCtxSynchronize());
}

SCENARIO(odd_float_pointer_singles_a_kernel_out, .cause = "kernel-misaligned-address", .fails_with = 716,
         .confidence = "likely", .summary = {"probably fill", "only 2 bytes"}, .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CHECK(launch(kernel("empty"), {}));
  CHECK(launch(fill, {}, allocate(4096) + 2, 32));
  CHECK(cuCtxSynchronize());
}

SCENARIO(freed_pointer_explains_no_assertion, .cause = "kernel-assert", .fails_with = 710, .confidence = "likely",
         .states = {"Suspect: lookup"}, .alone = true) {
  open_device();
  CUfunction fill = kernel("fill");
  CUfunction lookup = kernel("lookup");
  CHECK(launch(fill, {}, freed_memory(), 0));
  CHECK(launch(lookup, {}, 12U));
  CHECK(cuCtxSynchronize());
}

SCENARIO(kernel_traps, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven", .summary = {"^halt"},
         .alone = true) {
  open_device();
  CHECK(launch(kernel("halt"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(wild_address_lands_in_another_space, .cause = "kernel-illegal-address", .fails_with = 717,
         .confidence = "proven", .states = {"index far out of range"}, .environment = {"FAKE_FAULTS=_Z5emptyv=717"}) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(watchdog_stops_a_kernel, .cause = "kernel-timeout", .fails_with = 702, .confidence = "proven",
         .states = {"watchdog"}, .never = {"compute-sanitizer"},
         .environment = {"FAKE_GPUS=17=1", "FAKE_FAULTS=_Z5emptyv=702"}) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(timeout_without_a_watchdog, .cause = "kernel-timeout", .fails_with = 702, .confidence = "likely",
         .never = {"has a watchdog"}, .environment = {"FAKE_FAULTS=_Z5emptyv=702"}) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(old_driver_records_no_arguments, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .states = {"arguments were not recorded"}, .environment = {"FAKE_DRIVER=version=12000"}) {
  open_device();
  CHECK(launch(untyped_kernel(".param .u64 out"), {}, freed_memory(), 32));
  CHECK(cuCtxSynchronize());
}

SCENARIO(blocking_launch_returns_its_own_fault, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "proven", .summary = {"^scatter"}, .never = {"innocent"},
         .environment = {"CUDA_LAUNCH_BLOCKING=1"}, .alone = true) {
  open_device();
  const CUdeviceptr data = allocate(4096);
  CHECK(launch(kernel("fill"), {}, data, 32));
  CHECK(launch(kernel("scatter"), {}, data, kFarAway));
}

SCENARIO(later_launch_is_a_bystander, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^fill"}, .environment = {"FAKE_INJECT=cuLaunchKernel=700@2"}) {
  open_device();
  const CUdeviceptr data = allocate(4096);
  CHECK(launch(kernel("fill"), {}, data, 32));
  CHECK(launch(kernel("scatter"), {}, data, size_t{0}));
}

SCENARIO(sync_proves_it_after_a_long_run, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .environment = {"CUDATRACE_SYNC=1", "CUDATRACE_MAX_SIZE=2M"}, .alone = true) {
  open_device();
  CUfunction empty = kernel("empty");
  CHECK(launch(empty, {.stream = create_stream()}));
  for (int i = 0; i < 10'000; ++i) CHECK(launch(empty, {}));
  CHECK(launch(kernel("scatter"), {}, allocate(4096), kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(neighbour_under_mps_may_be_guilty, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "likely", .states = {"shared through MPS"}, .never = {"No other kernel"},
         .environment = {"FAKE_GPUS=133=1", "FAKE_INJECT=cuCtxSynchronize=700"}) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(assertion_under_mps_is_our_own, .cause = "kernel-assert", .fails_with = 710, .confidence = "proven",
         .never = {"through MPS"}, .environment = {"FAKE_GPUS=133=1"}) {
  open_device();
  CHECK(launch(kernel("lookup"), {}, 12U));
  CHECK(cuCtxSynchronize());
}

SCENARIO(mps_ends_this_client, .cause = "mps-unavailable", .fails_with = 810, .confidence = "proven",
         .summary = {"terminated"}, .never = {"start the daemon"},
         .environment = {"FAKE_INJECT=cuCtxSynchronize=810"}) {
  open_device();
  CHECK(cuCtxSynchronize());
}

SCENARIO(mps_is_full, .cause = "mps-unavailable", .fails_with = 808, .confidence = "proven",
         .states = {"fewer processes"}, .never = {"start the daemon"}, .environment = {"FAKE_DRIVER=init=808"}) {
  open_device();
}

SCENARIO(fabric_has_not_come_up, .cause = "fabric-manager", .fails_with = 919, .confidence = "likely",
         .environment = {"FAKE_DRIVER=init=919"}) {
  open_device();
}

SCENARIO(lost_gpu_is_no_trap, .cause = "hardware-fault", .fails_with = 719, .confidence = "proven",
         .environment = {"FAKE_GPUS=lost", "FAKE_FAULTS=_Z5emptyv=719"}) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(host_pointer_inside_a_struct, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"byte 0 of argument 1 is ordinary host memory"}, .environment = {"FAKE_GPUS=88=0"}) {
  open_device();
  std::vector<float> host(32);
  CHECK(launch(untyped_kernel(".param .align 8 .b8 out[16]"), {}, std::array<float*, 2>{host.data(), nullptr}, 1));
  CHECK(cuCtxSynchronize());
}

SCENARIO(array_outgrows_an_int, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .states = {"32-bit"}, .alone = true) {
  open_device();
  CHECK(launch(kernel("scatter"), {}, allocate(9 * GiB), kFarAway));
  CHECK(cuCtxSynchronize());
}

SCENARIO(large_array_still_fits_an_int, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .never = {"32-bit"}, .alone = true) {
  open_device();
  CHECK(launch(kernel("scatter"), {}, allocate(7 * GiB), kFarAway));
  CHECK(cuCtxSynchronize());
}
