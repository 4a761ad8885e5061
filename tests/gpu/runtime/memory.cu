#include "program.cuh"

__global__ void sweep(float* out, int n) {
  volatile float line[90000];
  for (int i = 0; i < n; ++i) line[i] = out[i];
  out[0] = line[n / 2];
}

static void leave_free(size_t bytes) { on_gpu((free_bytes() - bytes) / sizeof(int)); }

PROGRAM(frees_the_heap, "free-not-an-allocation", "proven") {
  on_gpu(1);
  check(cudaFree(std::malloc(64)));
}

PROGRAM(frees_an_advanced_pointer, "free-not-an-allocation", "proven") { check(cudaFree(on_gpu(4096) + 1024)); }

PROGRAM(frees_pinned_as_device_memory, "free-not-an-allocation", "proven") {
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, 4096));
  check(cudaFree(pinned));
}

PROGRAM(frees_pinned_twice, "double-free", "proven") {
  void* pinned = nullptr;
  check(cudaMallocHost(&pinned, 4 * kMiB));
  check(cudaFreeHost(pinned));
  check(cudaFreeHost(pinned));
}

PROGRAM(copied_owner_frees_twice, "double-free", "proven") {
  struct Owner {
    ~Owner() { check(cudaFree(data)); }
    int* data = on_gpu(1000);
  };
  const Owner first;
  std::thread([first] { bump<<<1, 32>>>(first.data); }).join();
}

PROGRAM(frees_pool_memory_twice, "double-free", "proven") {
  cudaStream_t stream = new_stream();
  void* data = nullptr;
  check(cudaMallocAsync(&data, kMiB, stream));
  check(cudaFreeAsync(data, stream));
  check(cudaStreamSynchronize(stream));
  check(cudaFreeAsync(data, stream));
}

PROGRAM(pool_request_too_large, "oom-request-too-large", "proven") {
  void* data = nullptr;
  check(cudaMallocAsync(&data, 900 * kGiB, new_stream()));
}

PROGRAM(volume_too_large, "oom-request-too-large", "proven") {
  cudaPitchedPtr volume;
  check(cudaMalloc3D(&volume, make_cudaExtent(16384, 8192, 4096)));
}

PROGRAM(count_overflows_an_int, "oom-negative-size", "proven") {
  const volatile unsigned side = 50000;
  on_gpu(static_cast<int>(side * side));
}

PROGRAM(leaks_in_a_worker, "oom-own-allocations", "proven", kAlone) {
  std::thread([] {
    for (;;) bump<<<1, 32>>>(on_gpu(kGiB));
  }).join();
}

PROGRAM(leaks_pool_memory, "oom-own-allocations", "proven", kAlone) {
  cudaStream_t stream = new_stream();
  for (void* data = nullptr;;) check(cudaMallocAsync(&data, 12 * kGiB, stream));
}

PROGRAM(leaks_textures, "oom-own-allocations", "proven", kAlone) {
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float4>();
  for (cudaArray_t array = nullptr;;) check(cudaMallocArray(&array, &format, 16384, 16384));
}

PROGRAM(stack_limit_too_large, "oom-local-memory", "proven", kAlone) {
  leave_free(4 * kGiB);
  check(cudaDeviceSetLimit(cudaLimitStackSize, 200000));
}

PROGRAM(local_array_too_large, "oom-local-memory", "proven", kAlone) {
  auto* out = reinterpret_cast<float*>(on_gpu(8));
  leave_free(4 * kGiB);
  sweep<<<1, 1>>>(out, 8);
}

PROGRAM(sets_memory_that_was_never_given, "allocation-failure-ignored", "likely") {
  void* data = nullptr;
  cudaMalloc(&data, 2048 * kGiB);
  check(cudaMemset(data, 0, 4096));
}

PROGRAM(launches_on_memory_that_was_never_given, "allocation-failure-ignored", "likely") {
  int* data = nullptr;
  cudaMalloc(&data, 2048 * kGiB);
  bump_span<<<1, 32>>>({data, 32});
  check(cudaDeviceSynchronize());
}

PROGRAM(retried_allocation_is_noticed_later, "error-left-behind", "proven") {
  int* data = nullptr;
  for (size_t size = 1024 * kGiB; cudaMalloc(&data, size) != cudaSuccess;) size /= 1024;
  bump<<<1, 32>>>(data);
  check(cudaDeviceSynchronize());
  bump<<<1, 32>>>(data);
}
