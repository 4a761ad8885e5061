// The cost that the shim adds to a driver call. One process calls each function both through its wrapper and directly,
// in alternating batches, so that nothing but the shim differs. Prints "name untraced_ns traced_ns".

#include <cuda.h>
#include <dlfcn.h>
#include <pthread.h>

#include <algorithm>
#include <array>
#include <barrier>
#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <thread>
#include <vector>

#include "tests/arch/machine.h"

namespace {

constexpr const char* kEmptyKernel =
    ".version 7.0\n.target sm_75\n.address_size 64\n.visible .entry empty(.param .u64 data, .param .u32 "
    "n)\n{\nret;\n}\n";

void check(CUresult result) {
  if (result == CUDA_SUCCESS) return;
  std::fprintf(stderr, "a CUDA call failed with %d\n", result);
  std::exit(1);
}

// The shim leaves dlvsym alone, so this reaches glibc's own dlsym and through it the driver's own function.
template <class Function>
Function* untraced(const char* name) {
  auto* look_up = reinterpret_cast<decltype(&dlsym)>(dlvsym(RTLD_DEFAULT, "dlsym", FIRST_GLIBC_VERSION));
  return reinterpret_cast<Function*>(look_up(dlopen("libcuda.so.1", RTLD_NOW), name));
}

struct Costs {
  double untraced = 0;
  double traced = 0;
};

double median(std::vector<double> values) {
  std::ranges::sort(values);
  return values[values.size() / 2];
}

// `call(traced)` makes one call, and `between()` runs untimed before each batch.
template <class Call, class Between>
Costs compare(int rounds, int batch, Call call, Between between) {
  std::vector<double> plain;
  std::vector<double> added;
  for (int round = 0; round < rounds; ++round) {
    std::array<double, 2> cost{};
    for (const bool traced : {round % 2 == 0, round % 2 != 0}) {
      between();
      const auto start = std::chrono::steady_clock::now();
      for (int i = 0; i < batch; ++i) call(traced);
      cost[traced ? 1 : 0] =
          std::chrono::duration<double, std::nano>(std::chrono::steady_clock::now() - start).count() / batch;
    }
    plain.push_back(cost[0]);
    added.push_back(cost[1] - cost[0]);
  }
  return {median(plain), median(plain) + median(added)};
}

void pin(unsigned core) {
  cpu_set_t cores;
  CPU_ZERO(&cores);
  CPU_SET(core % std::thread::hardware_concurrency(), &cores);
  pthread_setaffinity_np(pthread_self(), sizeof cores, &cores);
}

// Every thread is in the same kind of batch at the same time. The first `tracing` threads are measured. The others
// never enter the shim: they keep the processor as busy, so that what the measured threads share is the only
// difference.
Costs query_from(unsigned tracing, unsigned count, CUcontext context) {
  const std::array get_device = {untraced<decltype(cuCtxGetDevice)>("cuCtxGetDevice"), &cuCtxGetDevice};
  std::barrier together(count);
  std::vector<double> plain(tracing);
  std::vector<double> added(tracing);
  std::vector<std::thread> threads;
  threads.reserve(count);
  for (unsigned index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      pin(index);
      check(cuCtxSetCurrent(context));
      CUdevice device = 0;
      const bool is_measured = index < tracing;
      const std::array own = {get_device[0], get_device[is_measured ? 1 : 0]};
      const Costs costs = compare(
          101, 100000, [&](bool traced) { own[traced ? 1 : 0](&device); }, [&] { together.arrive_and_wait(); });
      if (!is_measured) return;
      plain[index] = costs.untraced;
      added[index] = costs.traced - costs.untraced;
    });
  }
  for (std::thread& thread : threads) thread.join();
  return {median(plain), median(plain) + median(added)};
}

Costs launch(CUfunction kernel) {
  const std::array launchers = {untraced<decltype(cuLaunchKernel)>("cuLaunchKernel"), &cuLaunchKernel};
  CUdeviceptr data = 0;
  int n = 0;
  std::array<void*, 2> arguments = {&data, &n};
  return compare(
      1001, 200,
      [&](bool traced) {
        check(launchers[traced ? 1 : 0](kernel, 1, 1, 1, 1, 1, 1, 0, nullptr, arguments.data(), nullptr));
      },
      [] { check(cuCtxSynchronize()); });
}

void print(const char* name, Costs costs) { std::printf("%s %.2f %.2f\n", name, costs.untraced, costs.traced); }

}  // namespace

int main() {
  CUcontext context = nullptr;
  CUmodule module = nullptr;
  CUfunction kernel = nullptr;
  check(cuInit(0));
  check(cuDevicePrimaryCtxRetain(&context, 0));
  check(cuCtxSetCurrent(context));
  check(cuModuleLoadData(&module, kEmptyKernel));
  check(cuModuleGetFunction(&kernel, module, "empty"));
  print("query", query_from(1, 1, context));
  print("query_beside_15_untraced_threads", query_from(1, 16, context));
  print("query_16_threads", query_from(16, 16, context));
  pin(1);
  print("launch", launch(kernel));
}
