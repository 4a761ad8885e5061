#include <cassert>

#include "program.cuh"

__global__ void insist(int value) { assert(value > 0); }
__global__ void give_up() { __trap(); }
__global__ void read_pair(const char* bytes, double2* out) { *out = *reinterpret_cast<const double2*>(bytes); }
__global__ void follow(int** table) { ++*table[0]; }

__global__ void spill_shared(int* data, int at) {
  __shared__ volatile int cache[32];
  cache[at] = 1;
  data[0] = cache[0];
}

static cudaGraph_t graph_with_node(int* data, long far, cudaGraphNode_t* node) {
  void* arguments[] = {&data, &far};
  const cudaKernelNodeParams parameters{reinterpret_cast<void*>(bump_far), dim3(1), dim3(1), 0, arguments};
  cudaGraph_t graph = new_graph();
  check(cudaGraphAddKernelNode(node, graph, nullptr, 0, &parameters));
  return graph;
}

PROGRAM(freed_pointer_in_a_struct, "use-after-free", "likely") {
  warm_up();
  int* data = on_gpu(64 * kMiB);
  check(cudaFree(data));
  bump_span<<<1, 32>>>({data, 32});
}

PROGRAM(freed_pinned_pointer, "use-after-free", "proven") {
  warm_up();
  int* data = nullptr;
  check(cudaMallocHost(&data, 64 * kMiB));
  check(cudaFreeHost(data));
  bump<<<1, 32>>>(data);
}

PROGRAM(kernel_given_the_heap, "kernel-illegal-address", "proven") {
  on_gpu(1);
  bump<<<1, 1>>>(new int);
}

PROGRAM(kernel_given_memory_from_before_a_reset, "used-after-reset", "proven") {
  int* data = on_gpu(kGiB);
  check(cudaDeviceReset());
  bump<<<1, 1>>>(data + kGiB / 2);
}

PROGRAM(table_of_null_pointers, "kernel-illegal-address", "proven") {
  int* table = on_gpu(16);
  check(cudaMemset(table, 0, 64));
  follow<<<1, 1>>>(reinterpret_cast<int**>(table));
  check(cudaFree(table));
}

PROGRAM(fault_in_a_graph, "kernel-illegal-address", "proven") {
  int* data = on_gpu(32);
  cudaStream_t stream = new_stream();
  check(cudaGraphLaunch(executable(captured(stream, [&] { bump_far<<<1, 1, 0, stream>>>(data, kFarAway); })), stream));
}

PROGRAM(graph_node_outlives_its_memory, "use-after-free", "proven") {
  int* data = on_gpu(64 * kMiB);
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t replay = executable(graph_with_node(data, 0, &node));
  check(cudaGraphLaunch(replay, nullptr));
  check(cudaFree(data));
  check(cudaGraphLaunch(replay, nullptr));
}

// The freed pointer has been replaced, so it must not be blamed.
PROGRAM(updated_graph_node_faults, "kernel-illegal-address", "proven") {
  int* data = on_gpu(64 * kMiB);
  int* next = on_gpu(32);
  long far = kFarAway;
  cudaGraphNode_t node = nullptr;
  cudaGraphExec_t replay = executable(graph_with_node(data, 0, &node));
  check(cudaFree(data));
  void* arguments[] = {&next, &far};
  const cudaKernelNodeParams parameters{reinterpret_cast<void*>(bump_far), dim3(1), dim3(1), 0, arguments};
  check(cudaGraphExecKernelNodeSetParams(replay, node, &parameters));
  check(cudaGraphLaunch(replay, nullptr));
}

PROGRAM(fault_beside_an_optional_null, "kernel-illegal-address", "proven") {
  int* data = on_gpu(32);
  bump_maybe<<<1, 1>>>(data, nullptr);
  bump_far<<<1, 1>>>(data, kFarAway);
}

PROGRAM(fault_deep_in_a_long_loop, "kernel-illegal-address", "proven") {
  int* data = on_gpu(32);
  for (int step = 0; step < 60000; ++step) {
    bump<<<1, 32>>>(data);
    bump_far<<<1, 1>>>(data, step == 50000 ? kFarAway : 0);
  }
}

PROGRAM(shared_memory_overrun, "kernel-illegal-address", "proven") { spill_shared<<<1, 1>>>(on_gpu(1), 100000); }

PROGRAM(packed_record_is_misaligned, "kernel-misaligned-address", "proven") {
  read_pair<<<1, 1>>>(reinterpret_cast<char*>(on_gpu(64)) + 8, reinterpret_cast<double2*>(on_gpu(4)));
}

PROGRAM(worker_asserts, "kernel-assert", "proven") {
  std::thread([] { insist<<<1, 1>>>(0); }).join();
}

PROGRAM(traps, "kernel-trap", "proven") { give_up<<<1, 1>>>(); }
