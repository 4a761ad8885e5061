// Threads and processes that start and end at awkward moments.
#include <pthread.h>
#include <sys/mman.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <ucontext.h>
#include <unistd.h>
#include <algorithm>

#include <csetjmp>
#include <csignal>

#include "tests/shim/programs/workload.h"

using namespace scenario;

namespace {

std::vector<std::jthread> start_busy_threads(int count) {
  open_device();
  CUfunction empty = kernel("empty");
  work_once(empty);
  return start_threads(count, [empty](const std::stop_token& stop) {
    for (int round = 0; !stop.stop_requested(); ++round) {
      work_once(empty);
      if (round % 64 == 0) cuMemFree(8);
      sched_yield();
    }
  });
}

template <class Work>
void in_forked_child(Work work) {
  std::fflush(stdout);
  const pid_t child = fork();
  if (child == 0) {
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(status);
}

// The handler is older than the driver's own, so it runs after the driver has shut down.
[[gnu::constructor]] void call_around_main() {
  if (std::getenv("WORKLOAD_AROUND_MAIN") == nullptr) return;
  std::atexit([] { std::printf("after main %d\n", cuDevicePrimaryCtxRelease(0)); });
  std::printf("before main %d\n", cuInit(0));
}

volatile std::sig_atomic_t signals_seen = 0;

}  // namespace

SCENARIO(works_briefly) {
  open_device();
  work_once(kernel("empty"));
}

SCENARIO(overruns) {
  open_device();
  CHECK(overrun_a_buffer());
}

SCENARIO(works_until_killed) {
  const auto threads = start_busy_threads(3);
  std::signal(SIGUSR1, [](int) { _exit(7); });
  announce("working");
  while (true) pause();
}

SCENARIO(counts_signals) {
  open_device();
  allocate(64);
  for (const int signal : {SIGINT, SIGTERM, SIGUSR1}) std::signal(signal, [](int) { signals_seen = signals_seen + 1; });
  announce("waiting");
  while (signals_seen == 0) usleep(1000);
  announce("signalled");
  for (int i = 0; i < 100; ++i) usleep(1000);
  std::printf("%d signals\n", signals_seen);
}

SCENARIO(forks_among_threads) {
  const auto threads = start_busy_threads(64);
  for (uint64_t left = workload_count(); left > 0; --left) {
    in_forked_child([] { CHECK(cuCtxSynchronize() != CUDA_ERROR_NOT_INITIALIZED); });
  }
}

SCENARIO(forks_workers_then_execs) {
  int version = 0;
  CHECK(cuDriverGetVersion(&version));
  for (int worker = 0; worker < 2; ++worker) in_forked_child(works_briefly);
  in_forked_child([] {});
  works_briefly();
  execl("/proc/self/exe", "workload", "overruns", nullptr);
}

SCENARIO(starts_many_threads) {
  open_device();
  CUfunction empty = kernel("empty");
  for (uint64_t started = 0; started < workload_count(); started += 4) {
    start_threads(4, [empty](const std::stop_token&) { work_once(empty); });
  }
  start_threads(1, [](const std::stop_token&) { CHECK(overrun_a_buffer()); });
}

SCENARIO(fails_on_a_small_stack) {
  pthread_attr_t attributes;
  pthread_attr_init(&attributes);
  CHECK(pthread_attr_setstacksize(&attributes, std::max<size_t>(32 << 10, PTHREAD_STACK_MIN)));
  const auto work = [](void*) -> void* {
    CUmodule module = nullptr;
    CUdeviceptr data = 0;
    works_briefly();
    std::printf("%d %d\n", cuMemAlloc(&data, 1024 * GiB), cuModuleLoadData(&module, bad_ptx().c_str()));
    return nullptr;
  };
  pthread_t thread{};
  CHECK(pthread_create(&thread, &attributes, work, nullptr));
  pthread_join(thread, nullptr);
}

// The handler interrupts the shim at any point, locks held or not.
SCENARIO(calls_from_a_signal_handler) {
  open_device();
  static CUfunction empty = kernel("empty");
  std::signal(SIGALRM, [](int) {
    launch(empty, {});
    signals_seen = signals_seen + 1;
  });
  CHECK(launch(empty, {}));
  const itimerval often{{0, 200}, {0, 200}};
  setitimer(ITIMER_REAL, &often, nullptr);
  while (signals_seen < 200) work_once(empty);
  std::signal(SIGALRM, SIG_IGN);
  CHECK(overrun_a_buffer());
}

// Each child returns from the handler into whatever it interrupted, and makes a few more calls.
SCENARIO(forks_in_a_signal_handler) {
  static volatile sig_atomic_t is_child = 0;
  std::signal(SIGALRM, [](int) {
    const int saved = errno;
    const pid_t child = fork();
    is_child = child == 0 ? 1 : 0;
    int status = 0;
    if (child != 0 && (waitpid(child, &status, 0) != child || status != 0)) _exit(9);
    signals_seen = signals_seen + 1;
    if (child != 0 && signals_seen < 100) ualarm(50 + signals_seen, 0);
    errno = saved;
  });
  cuMemFree(1);
  ualarm(50, 0);
  while (signals_seen < 100 && is_child == 0) cuMemFree(1);
  for (int call = 0; call < 2; ++call) cuMemFree(2);
  if (is_child != 0) _exit(0);
}

// The fake runs a host function inside the call that enqueues it.
SCENARIO(leaves_calls_sideways) {
  static std::jmp_buf outside;
  open_device();
  if (setjmp(outside) == 0)
    cuLaunchHostFunc(
        nullptr, [](void*) { std::longjmp(outside, 1); }, nullptr);
  start_threads(1, [](const std::stop_token&) {
    cuLaunchHostFunc(
        nullptr, [](void*) { pthread_exit(nullptr); }, nullptr);
  });
  CHECK(overrun_a_buffer());
}

// The stack ends at an unreadable page on both sides, and has no outermost frame that an unwinder knows.
SCENARIO(calls_from_a_fiber) {
  const size_t page = getpagesize();
  const size_t stack_size = 16 * page;
  auto* memory =
      static_cast<char*>(mmap(nullptr, stack_size + 2 * page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  CHECK(mprotect(memory + page, stack_size, PROT_READ | PROT_WRITE));
  ucontext_t scheduler{};
  ucontext_t fiber{};
  getcontext(&fiber);
  fiber.uc_stack = {.ss_sp = memory + page, .ss_size = stack_size};
  fiber.uc_link = &scheduler;
  makecontext(&fiber, works_briefly, 0);
  works_briefly();
  swapcontext(&scheduler, &fiber);
  munmap(memory, stack_size + 2 * page);
  overruns();
}

SCENARIO(moves_and_spawns) {
  works_briefly();
  CHECK(chdir("/"));
  CHECK(std::system("exit 0"));
  // The child shares the parent's memory, and with it the trace.
  if (vfork() == 0) _exit(3);  // NOLINT(bugprone-unsafe-functions)
  clearenv();
  CUfunction empty = kernel("empty");
  for (int i = 0; i < 2000; ++i) work_once(empty);
  std::raise(SIGKILL);
}

SCENARIO(calls_from_exit_handlers) {
  works_briefly();
  std::atexit([] { std::printf("exit handler %d\n", cuCtxSynchronize()); });
  pthread_key_t key = 0;
  pthread_key_create(&key, [](void*) { std::printf("thread destructor %d\n", cuCtxSynchronize()); });
  start_threads(1, [key](const std::stop_token&) { pthread_setspecific(key, &key); });
}

// Everything that the writer shares between threads: rings, stacks, objects, kernels, images and failure sites.
SCENARIO(contends) {
  open_device();
  for (int generation = 0; generation < 3; ++generation) {
    start_threads(6, [](const std::stop_token&) {
      CUmodule module = nullptr;
      CUfunction empty = kernel("empty");
      for (uint64_t left = workload_count(); left > 0; --left) {
        work_once(empty);
        if (left % 16 != 0) continue;
        CHECK(cuStreamDestroy(create_stream()));
        overrun_a_buffer();
        cuModuleLoadData(&module, bad_ptx().c_str());
      }
    });
  }
}
