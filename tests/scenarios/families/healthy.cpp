// Programs that do nothing wrong. Between them they use every part of the fake driver.
#include <vector>

#include "tests/scenarios/driver.h"

using namespace scenario;

SCENARIO(copies_and_launches) {
  open_device();
  std::vector<float> host(1024);
  const CUdeviceptr data = allocate(4096);
  CHECK(cuMemcpyHtoD(data, host.data(), 4096));
  CHECK(launch(kernel("fill"), {}, data, 32));
  CHECK(cuMemcpyDtoH(host.data(), data, 4096));
  CHECK(cuMemFree(data));
}

SCENARIO(compiles_ptx) {
  open_device();
  CUmodule module = nullptr;
  CUfunction step = nullptr;
  CHECK(cuModuleLoadData(&module, ptx("7.0", "sm_75", "mov.u32 a, %tid.x;").c_str()));
  CHECK(cuModuleGetFunction(&step, module, "step"));
  CHECK(launch(step, {}));
  CHECK(cuCtxSynchronize());
}

SCENARIO(launches_from_a_library) {
  open_device();
  CUlibrary library = nullptr;
  CUkernel fill = nullptr;
  CHECK(cuLibraryLoadData(&library, kernels_image(), nullptr, nullptr, 0, nullptr, nullptr, 0));
  CHECK(cuLibraryGetKernel(&fill, library, mangled("fill").c_str()));
  CHECK(launch(reinterpret_cast<CUfunction>(fill), {}, allocate(128), 32));
  CHECK(cuCtxSynchronize());
}

SCENARIO(polls_a_stream) {
  open_device();
  CUstream stream = create_stream();
  CHECK(launch(kernel("empty"), {.stream = stream}));
  while (cuStreamQuery(stream) == CUDA_ERROR_NOT_READY) {
  }
}

SCENARIO(replays_a_forked_capture) {
  open_device();
  CUfunction fill = kernel("fill");
  const CUdeviceptr data = allocate(128);
  CUstream origin = create_stream();
  CUstream side = create_stream();
  CUevent event = create_event();
  CUgraph graph = nullptr;
  CUgraphExec exec = nullptr;
  CHECK(cuStreamBeginCapture(origin, CU_STREAM_CAPTURE_MODE_GLOBAL));
  CHECK(cuEventRecord(event, origin));
  CHECK(cuStreamWaitEvent(side, event, 0));
  CHECK(launch(fill, {.stream = side}, data, 32));
  CHECK(cuEventRecord(event, side));
  CHECK(cuStreamWaitEvent(origin, event, 0));
  CHECK(cuStreamEndCapture(origin, &graph));
  CHECK(cuGraphInstantiate(&exec, graph, 0));
  CHECK(cuGraphLaunch(exec, origin));
  CHECK(cuStreamSynchronize(origin));
}

SCENARIO(uses_every_kind_of_memory) {
  open_device();
  CUdeviceptr pooled = 0;
  CUdeviceptr managed = 0;
  CUdeviceptr mapped = 0;
  void* pinned = nullptr;
  CUmemGenericAllocationHandle physical = 0;
  const CUmemAllocationProp properties{.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                       .location = {CU_MEM_LOCATION_TYPE_DEVICE, 0}};
  const CUmemAccessDesc access{properties.location, CU_MEM_ACCESS_FLAGS_PROT_READWRITE};
  CHECK(cuMemAllocAsync(&pooled, MiB, nullptr));
  CHECK(cuMemAllocManaged(&managed, MiB, CU_MEM_ATTACH_GLOBAL));
  CHECK(cuMemAllocHost(&pinned, MiB));
  CHECK(cuMemCreate(&physical, 2 * MiB, &properties, 0));
  CHECK(cuMemAddressReserve(&mapped, 2 * MiB, 0, 0, 0));
  CHECK(cuMemMap(mapped, 2 * MiB, 0, physical, 0));
  CHECK(cuMemSetAccess(mapped, 2 * MiB, &access, 1));
  for (const CUdeviceptr target : {pooled, managed, mapped}) CHECK(cuMemcpyHtoDAsync(target, pinned, MiB, nullptr));
  CHECK(cuMemFreeAsync(pooled, nullptr));
  CHECK(cuCtxSynchronize());
  CHECK(cuMemUnmap(mapped, 2 * MiB));
  CHECK(cuMemRelease(physical));
  CHECK(cuMemFree(managed));
  CHECK(cuMemFreeHost(pinned));
}

SCENARIO(kernel_waits_for_a_later_one_under_sync, .environment = {"CUDATRACE_SYNC=1", "CUDATRACE_SYNC_DEADLINE=1"}) {
  open_device();
  CUfunction wait = kernel("wait_for_flag");
  CUfunction raise = kernel("raise_flag");
  CUstream first = create_stream(CU_STREAM_NON_BLOCKING);
  CUstream second = create_stream(CU_STREAM_NON_BLOCKING);
  const CUdeviceptr flag = allocate(4);
  // Loading a kernel waits for those that run, so the second is loaded first.
  CHECK(launch(raise, {}, flag));
  CHECK(cuMemsetD32(flag, 0, 1));
  CHECK(cuCtxSynchronize());
  CHECK(launch(wait, {.stream = first}, flag));
  CHECK(launch(raise, {.stream = second}, flag));
  CHECK(cuCtxSynchronize());
}
