// Loaded by Python, which has no C++ runtime: the plugin gets whichever unwinder came into the process first.
#include <cuda.h>
#include <pthread.h>

#include <cstdio>
#include <stdexcept>

namespace {

struct Witness {
  const char* name;
  ~Witness() { std::printf("%s unwound\n", name); }
};

// The fake driver runs a host function inside the call, so the unwinding passes through the shim's own frames.
void call_through_driver(CUhostFn function) {
  CUcontext context = nullptr;
  cuInit(0);
  cuDevicePrimaryCtxRetain(&context, 0);
  cuCtxSetCurrent(context);
  CUdeviceptr data = 0;
  cuMemAlloc(&data, 64);
  cuLaunchHostFunc(nullptr, function, nullptr);
}

void* exit_thread(void* /*unused*/) {
  const Witness witness{"thread"};
  call_through_driver([](void*) { pthread_exit(nullptr); });
  return nullptr;
}

}  // namespace

extern "C" void run() {
  try {
    const Witness witness{"exception"};
    call_through_driver([](void*) {});
    throw std::runtime_error("caught");
  } catch (const std::exception& error) {
    std::puts(error.what());
  }
  pthread_t thread{};
  pthread_create(&thread, nullptr, exit_thread, nullptr);
  pthread_join(thread, nullptr);
}
