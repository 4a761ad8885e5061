// Mistakes made through a static cudart, which the fake driver cannot start. run_static_runtime.py builds this file in
// several ways. With no argument it lists each program and its cause.

#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>
#include <vector>

static void check(cudaError_t status) {
  if (status == cudaSuccess) return;
  std::printf("failed with %d\n", status);
  std::exit(1);
}

static void wait_for_gpu() {
  check(cudaGetLastError());
  check(cudaDeviceSynchronize());
}

static int* on_gpu(size_t count) {
  int* data = nullptr;
  check(cudaMalloc(&data, count * sizeof(int)));
  return data;
}

static cudaStream_t new_stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreate(&stream));
  return stream;
}

struct Span {
  int* data;
  int size;
};

__constant__ int weights[16];
__global__ void bump(int* data) { ++data[threadIdx.x]; }
__global__ void bump_span(Span span) { ++span.data[threadIdx.x % span.size]; }
__global__ void bump_far(int* data, long far) { ++data[far]; }
__global__ void bump_maybe(int* data, int* optional) { data[0] = optional != nullptr ? *optional : weights[0]; }
__global__ void insist(int value) { assert(value > 0); }
__global__ void give_up() { __trap(); }
__global__ void stage(int* data) {
  __shared__ int fixed[8192];
  extern __shared__ int more[];
  fixed[threadIdx.x] = more[threadIdx.x] = data[0];
  __syncthreads();
  data[1] = fixed[data[2]];
}

constexpr size_t kGiB = size_t{1} << 30;

struct Program {
  const char* name;
  const char* cause;
  void (*run)();
};

// clang-format off
static const Program kPrograms[] = {
    {"probes_then_works", "none", [] {
       if (cudaSetDevice(7) != cudaSuccess) cudaGetLastError();
       if (cudaDeviceEnablePeerAccess(0, 0) != cudaSuccess) cudaGetLastError();
       bump_maybe<<<1, 1>>>(on_gpu(1), nullptr);
     }},
    {"replays_a_graph", "none", [] {
       int* data = on_gpu(32);
       cudaStream_t stream = new_stream();
       cudaGraph_t graph;
       cudaGraphExec_t replay;
       check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
       bump<<<1, 32, 0, stream>>>(data);
       check(cudaStreamEndCapture(stream, &graph));
       check(cudaGraphInstantiate(&replay, graph, 0));
       for (int i = 0; i < 3; ++i) check(cudaGraphLaunch(replay, stream));
     }},
    {"pitch_below_width", "copy-pitch", [] {
       std::vector<int> host(4096);
       check(cudaMemcpy2D(on_gpu(4096), 128, host.data(), 256, 256, 8, cudaMemcpyHostToDevice));
     }},
    {"symbol_overrun", "copy-out-of-bounds", [] {
       std::vector<int> host(64);
       check(cudaMemcpyToSymbol(weights, host.data(), 256));
     }},
    {"worker_reads_past_the_end", "copy-out-of-bounds", [] {
       int* data = on_gpu(100);
       std::vector<int> host(100);
       std::thread([&] { check(cudaMemcpyAsync(host.data(), data + 50, 400, cudaMemcpyDefault, new_stream())); }).join();
     }},
    {"memset_overrun", "copy-out-of-bounds", [] { check(cudaMemsetAsync(on_gpu(256), 0, 4096)); }},
    {"download_swapped", "copy-direction", [] {
       std::vector<int> host(64);
       check(cudaMemcpy(on_gpu(64), host.data(), 256, cudaMemcpyDeviceToHost));
     }},
    {"frees_the_heap", "free-not-an-allocation", [] { on_gpu(1); check(cudaFree(std::malloc(64))); }},
    {"frees_pinned_twice", "double-free", [] {
       void* pinned = nullptr;
       check(cudaMallocHost(&pinned, 1 << 22));
       check(cudaFreeHost(pinned));
       check(cudaFreeHost(pinned));
     }},
    {"pool_request_too_large", "oom-request-too-large", [] {
       void* data = nullptr;
       check(cudaMallocAsync(&data, 900 * kGiB, new_stream()));
     }},
    {"block_too_deep", "launch-block-too-large", [] { bump<<<1, dim3(1, 1, 128)>>>(on_gpu(1)); }},
    {"static_plus_dynamic_shared", "launch-shared-memory-opt-in", [] { stage<<<1, 32, 20000>>>(on_gpu(4)); }},
    {"extended_launch_of_no_blocks", "launch-zero-dimension", [] {
       cudaLaunchConfig_t config{dim3(4, 0), dim3(32)};
       check(cudaLaunchKernelEx(&config, bump, on_gpu(32)));
     }},
    {"bad_launch_noticed_later", "launch-block-too-large", [] {
       int* data = on_gpu(4096);
       bump<<<1, 4096>>>(data);
       bump_span<<<1, 32>>>({data, 32});
     }},
    {"ignored_probe_noticed_later", "device-ordinal", [] { cudaSetDevice(9); bump<<<1, 32>>>(on_gpu(32)); }},
    {"allocates_in_capture", "capture-forbidden-call", [] {
       check(cudaStreamBeginCapture(new_stream(), cudaStreamCaptureModeGlobal));
       on_gpu(1 << 24);
     }},
    {"copies_on_the_legacy_stream_in_capture", "capture-legacy-stream", [] {
       int* data = on_gpu(8);
       check(cudaStreamBeginCapture(new_stream(), cudaStreamCaptureModeGlobal));
       check(cudaMemsetAsync(data, 0, 8, cudaStreamLegacy));
     }},
    {"times_an_unrecorded_event", "event-not-recorded", [] {
       cudaEvent_t start, stop;
       float elapsed = 0;
       check(cudaEventCreate(&start));
       check(cudaEventCreate(&stop));
       check(cudaEventRecord(start));
       check(cudaEventElapsedTime(&elapsed, start, stop));
     }},
    {"freed_pointer_in_a_struct", "use-after-free", [] {
       int* data = on_gpu(1 << 26);
       check(cudaFree(data));
       bump_span<<<1, 32>>>({data, 32});
     }},
    {"kernel_given_the_heap", "kernel-illegal-address", [] { on_gpu(1); bump<<<1, 1>>>(new int); }},
    {"kernel_given_memory_from_before_a_reset", "used-after-reset", [] {
       int* data = on_gpu(1 << 26);
       check(cudaDeviceReset());
       bump<<<1, 1>>>(data + (1 << 25));
     }},
    {"fault_in_a_graph", "kernel-illegal-address", [] {
       int* data = on_gpu(32);
       cudaStream_t stream = new_stream();
       cudaGraph_t graph;
       cudaGraphExec_t replay;
       check(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal));
       bump_far<<<1, 1, 0, stream>>>(data, 1L << 36);
       check(cudaStreamEndCapture(stream, &graph));
       check(cudaGraphInstantiate(&replay, graph, 0));
       check(cudaGraphLaunch(replay, stream));
     }},
    {"fault_beside_an_optional_null", "kernel-illegal-address", [] {
       int* data = on_gpu(32);
       bump_maybe<<<1, 1>>>(data, nullptr);
       bump_far<<<1, 1>>>(data, 1L << 36);
     }},
    {"worker_asserts", "kernel-assert", [] { std::thread([] { insist<<<1, 1>>>(0); }).join(); }},
    {"traps", "kernel-trap", [] { give_up<<<1, 1>>>(); }},
};
// clang-format on

int main(int argc, char** argv) {
  for (const Program& program : kPrograms) {
    if (argc == 1) {
      std::printf("%s %s\n", program.name, program.cause);
    } else if (std::strcmp(argv[1], program.name) == 0) {
      program.run();
      wait_for_gpu();
    }
  }
}
