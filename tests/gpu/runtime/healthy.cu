// Programs that meet errors and deal with them.
#include "program.cuh"

PROGRAM(probes_then_works, "none") {
  if (cudaSetDevice(7) != cudaSuccess) cudaGetLastError();
  if (cudaDeviceEnablePeerAccess(0, 0) != cudaSuccess) cudaGetLastError();
  bump_maybe<<<1, 1>>>(on_gpu(1), nullptr);
}

// The probe was cleared, so it cannot be why the program gives up straight after its launch.
PROGRAM(clears_a_probe_then_fails_by_itself, "none") {
  int* data = on_gpu(32);
  if (cudaSetDevice(7) != cudaSuccess) cudaGetLastError();
  bump<<<1, 32>>>(data);
  check(cudaGetLastError());
  std::exit(3);
}

PROGRAM(shrinks_a_workspace_then_fails_by_itself, "none") {
  int* data = nullptr;
  for (size_t size = 1024 * kGiB; cudaMalloc(&data, size) != cudaSuccess; size /= 1024) cudaGetLastError();
  bump<<<1, 32>>>(data);
  check(cudaGetLastError());
  std::exit(3);
}

PROGRAM(replays_a_graph, "none") {
  int* data = on_gpu(32);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t replay = executable(captured(stream, [&] { bump<<<1, 32, 0, stream>>>(data); }));
  for (int i = 0; i < 3; ++i) check(cudaGraphLaunch(replay, stream));
}

PROGRAM(rebuilds_a_graph_that_cannot_be_updated, "none") {
  int* data = on_gpu(32);
  cudaStream_t stream = new_stream();
  cudaGraphExec_t replay = executable(captured(stream, [&] { bump<<<1, 32, 0, stream>>>(data); }));
  cudaGraph_t longer = captured(stream, [&] {
    for (int i = 0; i < 2; ++i) bump<<<1, 32, 0, stream>>>(data);
  });
  cudaGraphExecUpdateResultInfo why;
  if (cudaGraphExecUpdate(replay, longer, &why) != cudaSuccess) {
    cudaGetLastError();
    replay = executable(longer);
  }
  check(cudaGraphLaunch(replay, stream));
}

PROGRAM(searches_for_a_block_size, "none") {
  int* data = on_gpu(4096);
  for (int threads = 4096; threads > 0; threads /= 2) {
    bump<<<1, threads>>>(data);
    if (cudaGetLastError() == cudaSuccess) break;
  }
}

PROGRAM(registers_a_buffer_twice, "none") {
  std::vector<int> host(1 << 16);
  for (int i = 0; i < 2; ++i) {
    if (cudaHostRegister(host.data(), 1 << 18, cudaHostRegisterDefault) != cudaSuccess) cudaGetLastError();
  }
  int* data = on_gpu(1 << 16);
  check(cudaMemcpy(data, host.data(), 1 << 18, cudaMemcpyHostToDevice));
  bump<<<1, 32>>>(data);
  check(cudaHostUnregister(host.data()));
}

PROGRAM(works_again_after_a_reset, "none") {
  warm_up();
  check(cudaDeviceReset());
  warm_up();
}

PROGRAM(ignores_an_error_in_a_global_destructor, "none") {
  static struct Holder {
    ~Holder() { cudaFree(data); }
    int* data = nullptr;
  } holder;
  holder.data = on_gpu(32);
  bump<<<1, 32>>>(holder.data);
}
