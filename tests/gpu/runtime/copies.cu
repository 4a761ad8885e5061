#include "program.cuh"

__constant__ int weights[16];
__device__ float histogram[256];
__device__ double totals[100000];
static int host_table[16];

__global__ void weigh() { totals[threadIdx.x] = histogram[threadIdx.x] * weights[threadIdx.x]; }

PROGRAM(pitch_below_width, "copy-pitch", "proven") {
  std::vector<int> host(4096);
  check(cudaMemcpy2D(on_gpu(4096), 128, host.data(), 256, 256, 8, cudaMemcpyHostToDevice));
}

PROGRAM(memset_pitch_in_elements, "copy-pitch", "proven") { check(cudaMemset2DAsync(on_gpu(4096), 64, 0, 256, 8)); }

PROGRAM(volume_pitch_in_elements, "copy-pitch", "proven") {
  std::vector<int> host(64 * 8 * 4);
  cudaMemcpy3DParms copy{};
  copy.extent = make_cudaExtent(256, 8, 4);
  copy.srcPtr = make_cudaPitchedPtr(host.data(), 64, 64, 8);
  copy.kind = cudaMemcpyHostToDevice;
  check(cudaMalloc3D(&copy.dstPtr, copy.extent));
  check(cudaMemcpy3D(&copy));
}

PROGRAM(volume_too_deep, "copy-out-of-bounds", "proven") {
  std::vector<int> host(64 * 8 * 9);
  cudaMemcpy3DParms copy{};
  copy.extent = make_cudaExtent(256, 8, 9);
  copy.srcPtr = make_cudaPitchedPtr(host.data(), 256, 64, 8);
  copy.kind = cudaMemcpyHostToDevice;
  check(cudaMalloc3D(&copy.dstPtr, make_cudaExtent(256, 8, 4)));
  check(cudaMemcpy3DAsync(&copy, new_stream()));
}

PROGRAM(image_too_tall, "copy-out-of-bounds", "proven") {
  std::vector<char> host(300 * 50);
  void* image = nullptr;
  size_t pitch = 0;
  check(cudaMallocPitch(&image, &pitch, 300, 40));
  check(cudaMemcpy2D(host.data(), 300, image, pitch, 300, 50, cudaMemcpyDeviceToHost));
}

PROGRAM(texture_too_small, "copy-out-of-bounds", "proven") {
  std::vector<float> host(128 * 128);
  const cudaChannelFormatDesc format = cudaCreateChannelDesc<float>();
  cudaArray_t array = nullptr;
  check(cudaMallocArray(&array, &format, 64, 64));
  check(cudaMemcpy2DToArray(array, 0, 0, host.data(), 512, 512, 128, cudaMemcpyHostToDevice));
}

PROGRAM(symbol_overrun, "copy-out-of-bounds", "proven") {
  std::vector<int> host(64);
  check(cudaMemcpyToSymbol(weights, host.data(), 256));
}

// The failed call does not ask the driver for its variable again, so the trace only suggests which one it meant.
PROGRAM(symbol_read_at_a_bad_offset, "copy-out-of-bounds", "likely") {
  std::vector<float> host(256);
  weigh<<<1, 16>>>();
  check(cudaMemcpyFromSymbol(host.data(), totals, 1024));
  check(cudaMemcpyFromSymbol(host.data(), histogram, 1024));
  check(cudaMemcpyFromSymbolAsync(host.data(), histogram, 1024, 512, cudaMemcpyDeviceToHost, new_stream()));
}

PROGRAM(host_array_as_a_symbol, "not-a-device-variable", "likely") {
  check(cudaMemcpyToSymbol(host_table, host_table, sizeof host_table));
}

PROGRAM(address_of_a_symbol, "not-a-device-variable", "likely") {
  check(cudaMemcpyFromSymbol(host_table, &histogram, 4));
}

// cudart 12.6 crashes on this, traced or not.
PROGRAM(allocation_as_a_symbol, CUDART_VERSION >= 13000 ? "not-a-device-variable" : "call-unfinished",
        CUDART_VERSION >= 13000 ? "proven" : "likely") {
  check(cudaMemcpyToSymbol(static_cast<const void*>(on_gpu(64)), host_table, 4));
}

PROGRAM(symbol_as_a_pointer, "copy-direction", "proven") {
  check(cudaMemcpy(histogram, host_table, sizeof host_table, cudaMemcpyHostToDevice));
}

PROGRAM(worker_reads_past_the_end, "copy-out-of-bounds", "proven") {
  int* data = on_gpu(100);
  std::vector<int> host(100);
  std::thread([&] { check(cudaMemcpyAsync(host.data(), data + 50, 400, cudaMemcpyDefault, new_stream())); }).join();
}

PROGRAM(peer_copy_overrun, "copy-out-of-bounds", "proven") {
  check(cudaMemcpyPeer(on_gpu(1000), 0, on_gpu(4000), 0, 16000));
}

PROGRAM(memset_overrun, "copy-out-of-bounds", "proven") { check(cudaMemsetAsync(on_gpu(256), 0, 4096)); }

PROGRAM(managed_memset_overrun, "copy-out-of-bounds", "proven") {
  void* data = nullptr;
  check(cudaMallocManaged(&data, 5000));
  check(cudaMemset(data, 0, 20000));
}

PROGRAM(graph_node_overrun, "copy-out-of-bounds", "proven") {
  std::vector<int> host(2000);
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddMemcpyNode1D(&node, new_graph(), nullptr, 0, on_gpu(1000), host.data(), 8000,
                                 cudaMemcpyHostToDevice));
}

PROGRAM(captured_copy_overrun, "copy-out-of-bounds", "proven") {
  int* small = on_gpu(1000);
  int* large = on_gpu(4000);
  cudaStream_t stream = new_stream();
  captured(stream, [&] { cudaMemcpyAsync(small, large, 16000, cudaMemcpyDeviceToDevice, stream); });
}

PROGRAM(staging_buffer_too_small, "copy-past-pinned-range", "proven") {
  void* staging = nullptr;
  check(cudaHostAlloc(&staging, 10000, cudaHostAllocPortable));
  check(cudaMemcpyAsync(staging, on_gpu(10000), 40000, cudaMemcpyDeviceToHost, new_stream()));
}

PROGRAM(download_swapped, "copy-direction", "proven") {
  std::vector<int> host(64);
  check(cudaMemcpy(on_gpu(64), host.data(), 256, cudaMemcpyDeviceToHost));
}

PROGRAM(size_and_direction_swapped, "copy-direction", "proven") {
  check(cudaMemcpy(on_gpu(16), host_table, cudaMemcpyHostToDevice, static_cast<cudaMemcpyKind>(sizeof host_table)));
}

PROGRAM(copies_to_the_pointers_own_address, "copy-direction", "proven") {
  int* data = on_gpu(16);
  check(cudaMemcpy(&data, host_table, sizeof host_table, cudaMemcpyHostToDevice));
}

PROGRAM(downloads_after_a_free, "use-after-free", "proven") {
  int* data = on_gpu(16 * kMiB);
  check(cudaFree(data));
  check(cudaMemcpy(host_table, data + 1000, sizeof host_table, cudaMemcpyDeviceToHost));
}
