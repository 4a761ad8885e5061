// Programs that use a real cudart, which cannot start on the fake driver. run_runtime.py builds them in several ways.
#pragma once

#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

enum Company { kWithOthers, kAlone };  // one that fills the GPU runs alone

bool add_program(const char* name, void (*run)(), const char* cause, const char* confidence = "none",
                 Company company = kWithOthers);

// PROGRAM(name, "cause", "confidence") { ... }   A healthy one is PROGRAM(name, "none").
// After the body, main checks the last error and waits for the GPU.
#define PROGRAM(name, ...)                                                \
  static void name();                                                     \
  static const bool name##_added = add_program(#name, name, __VA_ARGS__); \
  static void name()

constexpr size_t kMiB = size_t{1} << 20;
constexpr size_t kGiB = size_t{1} << 30;
constexpr long kFarAway = 1L << 36;

// `PROGRAM NAME ENDING N` ends a program at its Nth check for a reason of its own, for run_endings.py.
void end_if_due();

inline void check(cudaError_t status) {
  if (status == cudaSuccess) return end_if_due();
  std::printf("failed with %d\n", status);
  std::exit(1);
}

inline int* on_gpu(size_t count) {
  int* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(int)));
  return data;
}

inline cudaStream_t new_stream(unsigned flags = cudaStreamDefault) {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, flags));
  return stream;
}

inline cudaEvent_t new_event(unsigned flags = cudaEventDefault) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  return event;
}

inline size_t free_bytes() {
  size_t free = 0;
  size_t total = 0;
  check(cudaMemGetInfo(&free, &total));
  return free;
}

template <class Work>
cudaGraph_t captured(cudaStream_t stream, Work work) {
  cudaGraph_t graph = nullptr;
  check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
  work();
  check(cudaStreamEndCapture(stream, &graph));
  return graph;
}

inline cudaGraphExec_t executable(cudaGraph_t graph) {
  cudaGraphExec_t result = nullptr;
  check(cudaGraphInstantiateWithFlags(&result, graph, 0));
  return result;
}

inline cudaGraph_t new_graph() {
  cudaGraph_t graph = nullptr;
  check(cudaGraphCreate(&graph, 0));
  return graph;
}

struct Span {
  int* data;
  int size;
};

// These are in main.cu.
__global__ void bump(int* data);
__global__ void bump_span(Span span);
__global__ void bump_far(int* data, long far);
__global__ void bump_maybe(int* data, int* optional);

// Loads those kernels' module, which could otherwise take the address of memory that has just been freed.
inline void warm_up() {
  int* data = on_gpu(32);
  bump<<<1, 32>>>(data);
  bump_span<<<1, 32>>>({data, 32});
  check(cudaDeviceSynchronize());
}
