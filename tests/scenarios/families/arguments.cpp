// Handles, pointers and descriptors. Each cause is followed by its near miss.
#include <cstdlib>
#include <vector>

#include "tests/scenarios/driver.h"

using namespace scenario;

namespace {

struct OwnedStream {
  CUstream handle = create_stream();
  ~OwnedStream() { cuStreamDestroy(handle); }
};

struct OwnedEvent {
  CUevent handle = nullptr;
  ~OwnedEvent() { CHECK(cuEventDestroy(handle)); }
};

CUresult make_texture(CUdeviceptr data, size_t width, size_t pitch) {
  CUDA_RESOURCE_DESC resource = {.resType = CU_RESOURCE_TYPE_PITCH2D};
  resource.res.pitch2D = {data, CU_AD_FORMAT_FLOAT, 1, width, 16, pitch};
  const CUDA_TEXTURE_DESC sampling = {};
  CUtexObject texture = 0;
  return cuTexObjectCreate(&texture, &resource, &sampling, nullptr);
}

CUresult make_tensor_map(cuuint64_t columns, cuuint32_t box_columns, CUtensorMapSwizzle swizzle) {
  CUtensorMap map;
  const cuuint64_t sizes[] = {columns, 64};
  const cuuint64_t strides[] = {2 * columns};
  const cuuint32_t box[] = {box_columns, 8};
  const cuuint32_t steps[] = {1, 1};
  return cuTensorMapEncodeTiled(&map, CU_TENSOR_MAP_DATA_TYPE_FLOAT16, 2, reinterpret_cast<void*>(allocate(MiB)), sizes,
                                strides, box, steps, CU_TENSOR_MAP_INTERLEAVE_NONE, swizzle,
                                CU_TENSOR_MAP_L2_PROMOTION_NONE, CU_TENSOR_MAP_FLOAT_OOB_FILL_NONE);
}

CUresult make_physical(CUmemGenericAllocationHandle* handle, size_t size) {
  const CUmemAllocationProp properties = {.type = CU_MEM_ALLOCATION_TYPE_PINNED,
                                          .location = {.type = CU_MEM_LOCATION_TYPE_DEVICE}};
  return cuMemCreate(handle, size, &properties, 0);
}

CUresult export_memory(CUdeviceptr data) {
  CUipcMemHandle handle;
  return cuIpcGetMemHandle(&handle, data);
}

CUresult copy_batch(size_t second_size, CUstream stream) {
  CUdeviceptr targets[] = {allocate(4096), allocate(4096)};
  CUdeviceptr sources[] = {allocate(8 * MiB), allocate(8 * MiB)};
  size_t sizes[] = {4096, second_size};
  CUmemcpyAttributes attributes = {.srcAccessOrder = CU_MEMCPY_SRC_ACCESS_ORDER_STREAM};
  size_t first = 0;
  return cuMemcpyBatchAsync(targets, sources, sizes, 2, &attributes, &first, 1, stream);
}

// The pointer has the type that the header gives to the name, whichever function the version stands for.
CUresult device_of_context(int version, uintptr_t left_in_register) {
  void* entry = nullptr;
  CHECK(cuGetProcAddress("cuCtxGetDevice", &entry, version, CU_GET_PROC_ADDRESS_DEFAULT, nullptr));
  CUdevice device = 0;
  return reinterpret_cast<CUresult (*)(CUdevice*, uintptr_t)>(entry)(&device, left_in_register);
}

void set_heap_limit() { CHECK(cuCtxSetLimit(CU_LIMIT_MALLOC_HEAP_SIZE, 64 * MiB)); }

}  // namespace

SCENARIO(launches_from_an_unloaded_module, .cause = "used-after-destroy", .fails_with = 400, .confidence = "proven",
         .states = {"cuModuleLoadData"}, .summary = {"kernel step", "cuModuleUnload"}) {
  open_device();
  CUmodule module = nullptr;
  CUfunction step = nullptr;
  CHECK(cuModuleLoadData(&module, ptx("7.0", "sm_75").c_str()));
  CHECK(cuModuleGetFunction(&step, module, "step"));
  CHECK(launch(step, {}));
  CHECK(cuCtxSynchronize());
  CHECK(cuModuleUnload(module));
  CHECK(launch(step, {}));
}

SCENARIO(crashes_on_a_stream_that_a_copy_destroyed, .cause = "used-after-destroy", .exit = 139, .confidence = "proven",
         .states = {"destructor of .*OwnedStream"}, .summary = {"cuStreamSynchronize", "cuStreamDestroy"},
         .environment = {"FAKE_INJECT=cuStreamSynchronize=crash"}) {
  open_device();
  const OwnedStream stream;
  // NOLINTNEXTLINE(performance-unnecessary-copy-initialization): the copy is the mistake.
  { const OwnedStream copy = stream; }
  cuStreamSynchronize(stream.handle);
}

SCENARIO(crashes_in_a_repeated_launch, .cause = "used-after-destroy", .exit = 139, .confidence = "likely",
         .environment = {"FAKE_INJECT=cuLaunchKernel=crash@4"}) {
  open_device();
  CUfunction empty = kernel("empty");
  CUstream stream = create_stream();
  for (int step = 0; step < 4; ++step) {
    if (step == 3) CHECK(cuStreamDestroy(stream));
    launch(empty, {.stream = stream});
  }
}

SCENARIO(crashes_on_a_live_stream, .cause = "call-unfinished", .exit = 139, .confidence = "likely",
         .states = {"a stream that is alive, from cuStreamCreate"},
         .environment = {"FAKE_INJECT=cuEventRecord=crash"}) {
  open_device();
  CHECK(cuStreamDestroy(create_stream()));
  cuEventRecord(create_event(), create_stream());
}

SCENARIO(destroys_an_empty_event, .cause = "null-handle", .fails_with = 400, .confidence = "proven",
         .states = {"destructor of .*OwnedEvent"}, .summary = {"cuEventDestroy", "an event"}) {
  open_device();
  const OwnedEvent empty;
}

SCENARIO(null_stream_is_the_default_one, .cause = "unknown", .fails_with = 400, .confidence = "unknown",
         .states = {"same place worked, with the same arguments", "cuMemFree"},
         .environment = {"FAKE_INJECT=cuEventRecord=400@2"}) {
  open_device();
  CUevent event = create_event();
  for (int step = 0; step < 2; ++step) {
    CHECK(cuEventRecord(event, nullptr));
    CHECK(cuMemFree(allocate(64)));
  }
}

SCENARIO(swaps_event_and_stream, .cause = "not-a-handle", .fails_with = 400, .confidence = "proven",
         .summary = {"needs an event", "given a stream"}, .environment = {"FAKE_INJECT=cuEventRecord=400"}) {
  open_device();
  CHECK(cuEventRecord(reinterpret_cast<CUevent>(create_stream()), nullptr));
}

SCENARIO(sets_the_heap_limit_again, .cause = "limit-set-too-late", .fails_with = 1, .confidence = "proven",
         .states = {"MALLOC_HEAP_SIZE", "empty"}, .environment = {"FAKE_INJECT=cuCtxSetLimit=1@2"}) {
  open_device();
  set_heap_limit();
  CHECK(launch(kernel("empty"), {}));
  set_heap_limit();
}

SCENARIO(limit_is_refused_before_any_kernel, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .environment = {"FAKE_INJECT=cuCtxSetLimit=1"}) {
  open_device();
  set_heap_limit();
}

SCENARIO(registers_part_of_a_buffer_again, .cause = "host-memory-registered-twice", .fails_with = 712,
         .confidence = "proven", .summary = {"16384 bytes, of which 4096 bytes"}) {
  open_device();
  alignas(4096) static char buffer[65536];
  CHECK(cuMemHostRegister(buffer, 8192, 0));
  CHECK(cuMemHostRegister(buffer + 4096, 16384, 0));
}

void pin_unless_pinned(void* memory, size_t size) {
  const CUresult result = cuMemHostRegister(memory, size, 0);
  if (result != CUDA_ERROR_HOST_MEMORY_ALREADY_REGISTERED) CHECK(result);
}

// Pins two pages, then `size` bytes from the second page on, and copies the first page.
void pin_twice_and_copy(size_t size) {
  open_device();
  alignas(4096) static char buffer[65536];
  pin_unless_pinned(buffer, 8192);
  pin_unless_pinned(buffer + 4096, size);
  CHECK(cuMemcpyHtoD(allocate(4096), buffer, 4096));
}

SCENARIO(accepts_that_a_buffer_is_pinned_already, .cause = "host-memory-registered-twice", .severity = "note",
         .confidence = "proven") {
  pin_twice_and_copy(4096);
}

SCENARIO(takes_a_partly_pinned_buffer_for_pinned, .cause = "host-memory-registered-twice", .severity = "warning",
         .confidence = "proven") {
  pin_twice_and_copy(8192);
}

SCENARIO(stops_because_a_buffer_is_pinned_already, .cause = "host-memory-registered-twice", .fails_with = 712,
         .confidence = "proven", .summary = {"of which all"}) {
  open_device();
  alignas(4096) static char buffer[8192];
  for (int i = 0; i < 2; ++i) CHECK(cuMemHostRegister(buffer, sizeof buffer, 0));
}

SCENARIO(registers_again_after_unregistering, .cause = "unknown", .fails_with = 712, .confidence = "unknown",
         .states = {"same object"}, .environment = {"FAKE_INJECT=cuMemHostRegister=712@2"}) {
  open_device();
  alignas(4096) static char buffer[8192];
  CHECK(cuMemHostRegister(buffer, sizeof buffer, 0));
  CHECK(cuMemHostUnregister(buffer));
  CHECK(cuMemHostRegister(buffer, sizeof buffer, 0));
}

SCENARIO(exports_pool_memory, .cause = "ipc-unsupported-memory", .fails_with = 1, .confidence = "proven",
         .states = {"cuMemAllocAsync", "cudaMemPoolExportPointer"}) {
  open_device();
  CUdeviceptr data = 0;
  CHECK(cuMemAllocAsync(&data, MiB, nullptr));
  CHECK(export_memory(data));
}

SCENARIO(export_of_plain_memory_is_refused, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"device memory, from cuMemAlloc"}, .environment = {"FAKE_INJECT=cuIpcGetMemHandle=1"}) {
  open_device();
  CHECK(export_memory(allocate(MiB)));
}

SCENARIO(exports_freed_memory, .cause = "use-after-free", .fails_with = 1, .confidence = "likely",
         .states = {"cuMemFree"}, .summary = {"cuIpcGetMemHandle", "dptr"}) {
  open_device();
  const CUdeviceptr data = allocate(16 * MiB);
  CHECK(cuMemFree(data));
  CHECK(export_memory(data));
}

SCENARIO(texture_rows_are_packed, .cause = "texture-invalid", .fails_with = 1, .confidence = "proven",
         .states = {"TEXTURE_PITCH_ALIGNMENT", "cudaMallocPitch"},
         .summary = {"pitchInBytes is 404", "multiple of 32"}) {
  open_device();
  CHECK(make_texture(allocate(MiB), 101, 404));
}

SCENARIO(texture_starts_inside_a_row, .cause = "texture-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"devPtr", "multiple of 512"}) {
  open_device();
  CHECK(make_texture(allocate(MiB) + 64, 100, 512));
}

SCENARIO(sound_texture_is_refused, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"CU_RESOURCE_TYPE_PITCH2D", "pitchInBytes=512"}, .never = {"sizeInBytes"},
         .environment = {"FAKE_INJECT=cuTexObjectCreate=1"}) {
  open_device();
  CHECK(make_texture(allocate(MiB), 101, 512));
}

SCENARIO(tensor_rows_are_unaligned, .cause = "tensor-map-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"globalStrides.0. is 200", "multiple of 16"}) {
  open_device();
  CHECK(make_tensor_map(100, 64, CU_TENSOR_MAP_SWIZZLE_128B));
}

SCENARIO(box_is_wider_than_its_swizzle, .cause = "tensor-map-invalid", .fails_with = 1, .confidence = "proven",
         .states = {"CU_TENSOR_MAP_SWIZZLE_64B"}, .summary = {"is 128", "at most 64"}) {
  open_device();
  CHECK(make_tensor_map(128, 64, CU_TENSOR_MAP_SWIZZLE_64B));
}

SCENARIO(sound_tensor_map_is_refused, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"128, 64"}, .environment = {"FAKE_INJECT=cuTensorMapEncodeTiled=1"}) {
  open_device();
  CHECK(make_tensor_map(128, 64, CU_TENSOR_MAP_SWIZZLE_128B));
}

SCENARIO(asks_for_the_device_pointer_of_plain_memory, .cause = "wrong-memory-kind", .fails_with = 1,
         .confidence = "proven", .states = {"cudaHostRegister"}, .summary = {"ordinary host memory"}) {
  open_device();
  std::vector<char> plain(4096);
  CUdeviceptr mapped = 0;
  CHECK(cuMemHostGetDevicePointer(&mapped, plain.data(), 0));
}

SCENARIO(stores_an_answer_in_device_memory, .cause = "wrong-memory-kind", .exit = 139, .confidence = "proven",
         .summary = {"uses phEvent on the host"}, .environment = {"FAKE_INJECT=cuEventCreate=crash"}) {
  open_device();
  cuEventCreate(reinterpret_cast<CUevent*>(allocate(64)), 0);
}

SCENARIO(physical_size_is_not_rounded, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"size is 3145728", "multiple of 2097152"}) {
  open_device();
  CUmemGenericAllocationHandle handle = 0;
  CHECK(make_physical(&handle, 3 * MiB));
}

SCENARIO(maps_over_a_mapping, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"mappings already in the range"}) {
  open_device();
  CUmemGenericAllocationHandle handle = 0;
  CUdeviceptr range = 0;
  CHECK(make_physical(&handle, 2 * MiB));
  CHECK(cuMemAddressReserve(&range, 8 * MiB, 0, 0, 0));
  CHECK(cuMemMap(range, 2 * MiB, 0, handle, 0));
  CHECK(cuMemMap(range, 2 * MiB, 0, handle, 0));
}

SCENARIO(pool_has_no_location, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"poolProps.location.type"}) {
  open_device();
  const CUmemPoolProps properties = {.allocType = CU_MEM_ALLOCATION_TYPE_PINNED};
  CUmemoryPool pool = nullptr;
  CHECK(cuMemPoolCreate(&pool, &properties));
}

SCENARIO(batch_goes_to_the_default_stream, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"hStream is NULL"}) {
  open_device();
  CHECK(copy_batch(4096, nullptr));
}

SCENARIO(one_copy_of_a_batch_overruns, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .states = {"dsts.1."}, .summary = {"sizes.1. is 4194304", "at most 4096"}) {
  open_device();
  CHECK(copy_batch(4 * MiB, create_stream()));
}

SCENARIO(node_depends_on_one_not_yet_added, .cause = "argument-invalid", .fails_with = 1, .confidence = "proven",
         .summary = {"dependencies.0. is NULL"}) {
  open_device();
  CUgraph graph = nullptr;
  CUgraphNode nodes[2] = {};
  CHECK(cuGraphCreate(&graph, 0));
  CHECK(cuGraphAddEmptyNode(&nodes[1], graph, &nodes[0], 1));
}

SCENARIO(descriptor_cannot_be_read, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .environment = {"FAKE_INJECT=cuMemPoolCreate=1"}) {
  open_device();
  CUmemoryPool pool = nullptr;
  CHECK(cuMemPoolCreate(&pool, reinterpret_cast<const CUmemPoolProps*>(64)));
}

SCENARIO(calls_a_newer_entry_point_the_old_way, .cause = "entry-point-version", .fails_with = 201,
         .confidence = "likely", .states = {"13000"}, .summary = {"cuCtxGetDevice_v2"},
         .environment = {"FAKE_DRIVER=version=13000"}) {
  open_device();
  CHECK(device_of_context(13000, 24));
}

SCENARIO(crashes_in_a_newer_entry_point, .cause = "entry-point-version", .exit = 139, .confidence = "likely",
         .environment = {"FAKE_INJECT=cuCtxGetDevice=crash"}) {
  CHECK(cuInit(0));
  device_of_context(13000, 24);
}

SCENARIO(newer_entry_point_is_called_as_it_should_be, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .environment = {"FAKE_INJECT=cuCtxGetDevice=1"}) {
  CHECK(device_of_context(13000, reinterpret_cast<uintptr_t>(open_device())));
}

SCENARIO(empties_its_own_mask, .cause = "devices-hidden", .fails_with = 100, .confidence = "proven",
         .states = {"itself"}, .never = {"unset CUDA_VISIBLE"}) {
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  open_device();
}
