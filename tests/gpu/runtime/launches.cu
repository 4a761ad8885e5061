#include <cooperative_groups.h>

#include "program.cuh"

__global__ void stage(int* data) {
  __shared__ int fixed[8192];
  extern __shared__ int more[];
  fixed[threadIdx.x] = more[threadIdx.x] = data[0];
  __syncthreads();
  data[1] = fixed[data[2]];
}

template <int Threads>
__global__ void __launch_bounds__(Threads) narrow(int* data) {
  data[threadIdx.x] = Threads;
}

__global__ void hungry(double* data) {
  double live[60];
#pragma unroll
  for (int i = 0; i < 60; ++i) live[i] = data[i];
  while (live[0] > 1) {
#pragma unroll
    for (int i = 0; i < 60; ++i) live[i] *= live[(i + 17) % 60];
  }
#pragma unroll
  for (int i = 0; i < 60; ++i) data[i] = live[i];
}

__global__ void meet() { cooperative_groups::this_grid().sync(); }
__global__ void __cluster_dims__(4, 1, 1) in_fours() {}

PROGRAM(block_too_deep, "launch-block-too-large", "proven") { bump<<<1, dim3(1, 1, 128)>>>(on_gpu(1)); }

PROGRAM(batch_in_the_grids_z, "launch-grid-too-large", "proven") { bump<<<dim3(1, 1, 100000), 32>>>(on_gpu(32)); }

PROGRAM(static_plus_dynamic_shared, "launch-shared-memory-opt-in", "proven") { stage<<<1, 32, 20000>>>(on_gpu(4)); }

PROGRAM(opts_in_for_the_wrong_kernel, "launch-shared-memory-opt-in", "proven") {
  check(cudaFuncSetAttribute(bump, cudaFuncAttributeMaxDynamicSharedMemorySize, 100000));
  stage<<<1, 32, 100000>>>(on_gpu(4));
}

PROGRAM(opts_in_to_too_much, "launch-shared-memory-too-large", "proven") {
  check(cudaFuncSetAttribute(stage, cudaFuncAttributeMaxDynamicSharedMemorySize, 220000));
}

PROGRAM(extended_launch_of_no_blocks, "launch-zero-dimension", "proven") {
  cudaLaunchConfig_t config{dim3(4, 0), dim3(32)};
  check(cudaLaunchKernelEx(&config, bump, on_gpu(32)));
}

PROGRAM(last_batch_is_empty, "launch-zero-dimension", "proven") {
  int* data = on_gpu(32);
  for (int left = 30000; left >= 0; --left) {
    bump<<<(left + 9999) / 10000, 32>>>(data);
    check(cudaGetLastError());
  }
}

PROGRAM(template_bounds_exceeded, "launch-bounds-exceeded", "proven") { narrow<64><<<1, 256>>>(on_gpu(256)); }

PROGRAM(worker_wants_too_many_registers, "launch-too-many-registers", "proven") {
  std::thread([] {
    hungry<<<1, dim3(32, 32)>>>(reinterpret_cast<double*>(on_gpu(128)));
    check(cudaPeekAtLastError());
  }).join();
}

PROGRAM(cooperative_grid_too_large, "launch-cooperative-too-large", "proven") {
  check(cudaLaunchCooperativeKernel(reinterpret_cast<void*>(meet), 60000, 256, nullptr));
}

PROGRAM(grid_is_no_multiple_of_the_cluster, "launch-cluster-shape", "proven") { in_fours<<<10, 32>>>(); }

PROGRAM(cluster_too_large, "launch-cluster-shape", "proven") {
  cudaLaunchAttribute cluster{};
  cluster.id = cudaLaunchAttributeClusterDimension;
  cluster.val.clusterDim = {32, 1, 1};
  cudaLaunchConfig_t config{dim3(64), dim3(32), 0, nullptr, &cluster, 1};
  check(cudaLaunchKernelEx(&config, bump, on_gpu(32)));
}

PROGRAM(graph_node_block_too_large, "launch-block-too-large", "proven") {
  int* data = on_gpu(2048);
  void* arguments[] = {&data};
  const cudaKernelNodeParams parameters{reinterpret_cast<void*>(bump), dim3(1), dim3(2048), 0, arguments};
  cudaGraphNode_t node = nullptr;
  check(cudaGraphAddKernelNode(&node, new_graph(), nullptr, 0, &parameters));
}

PROGRAM(captured_block_too_large, "launch-block-too-large", "proven") {
  int* data = on_gpu(2048);
  cudaStream_t stream = new_stream();
  executable(captured(stream, [&] { bump<<<1, 2048, 0, stream>>>(data); }));
}

PROGRAM(bad_launch_noticed_later, "launch-block-too-large", "proven") {
  int* data = on_gpu(4096);
  bump<<<1, 4096>>>(data);
  bump_span<<<1, 32>>>({data, 32});
}

PROGRAM(bad_launch_never_noticed, "launch-grid-too-large", "proven") {
  bump<<<dim3(1, 70000), 32>>>(on_gpu(32));
  check(cudaDeviceSynchronize());
  std::exit(0);
}
