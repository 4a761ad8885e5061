// CUDA calls made while other threads keep the dynamic loader busy.
#include <dlfcn.h>
#include <link.h>
#include <sys/wait.h>
#include <unistd.h>

#include <semaphore>

#include "tests/shim/programs/workload.h"

using namespace scenario;

namespace {

// Another thread stays in a callback of dl_iterate_phdr until `work` is done, as one that needs Python's lock would.
template <class Work>
void while_libraries_are_listed(Work work) {
  static std::binary_semaphore entered(0);
  static std::binary_semaphore done(0);
  const std::jthread lister(
      dl_iterate_phdr,
      [](dl_phdr_info*, size_t, void*) {
        entered.release();
        done.acquire();
        return 1;
      },
      nullptr);
  entered.acquire();
  work();
  done.release();
}

// None of this takes the lock of the loader's list in an untraced program.
void use_loader_and_driver() {
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  CHECK(dlsym(driver, "cuMemFree_v2") == nullptr);
  CHECK(dlclose(driver));
  Dl_info owner{};
  CHECK(dladdr(reinterpret_cast<void*>(&cuMemFree), &owner) == 0);
  open_device();
  work_once(kernel("empty"));
  std::printf("overrun %d\n", overrun_a_buffer());
  std::fflush(stdout);
}

template <class Work>
void fork_and_wait(Work work) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(20);
    work();
    _exit(0);
  }
  int status = 0;
  waitpid(child, &status, 0);
  CHECK(status);
}

void open_and_close_plugin() {
  void* plugin = dlopen(std::getenv("WORKLOAD_PLUGIN"), RTLD_NOW);
  CHECK(plugin == nullptr);
  CHECK(dlclose(plugin));
}

}  // namespace

SCENARIO(works_while_libraries_are_listed) { while_libraries_are_listed(use_loader_and_driver); }

// The child inherits the lock, and has no thread that could give it back.
SCENARIO(forks_while_libraries_are_listed) {
  while_libraries_are_listed([] { fork_and_wait(use_loader_and_driver); });
}

// Each lookup of a driver function makes the shim read the loader's list.
SCENARIO(forks_and_unloads_beside_lookups) {
  open_device();
  void* driver = dlopen("libcuda.so.1", RTLD_NOW);
  const auto threads = start_threads(2, [driver](const std::stop_token& stop) {
    while (!stop.stop_requested()) CHECK(dlsym(driver, "cuMemFree_v2") == nullptr);
  });
  for (int round = 0; round < 20; ++round) {
    open_and_close_plugin();
    fork_and_wait(open_and_close_plugin);
  }
}

// Each depth is a new stack, at which the shim looks for an interpreter.
extern "C" [[gnu::visibility("default")]] void while_half_loaded() {
  static int depth = 0;
  const auto call_at = [](const auto& self, int left) -> void {
    if (left == 0) CHECK(cuMemFree(allocate(64)));
    if (left != 0) self(self, left - 1);
    asm volatile("" ::: "memory");
  };
  start_threads(1, [&](const std::stop_token&) { call_at(call_at, ++depth); });
}

SCENARIO(works_while_python_comes_and_goes) {
  open_device();
  void* python = dlopen(std::getenv("WORKLOAD_PLUGIN"), RTLD_NOW);
  CHECK(python == nullptr);
  CHECK(cuMemFree(allocate(64)));
  CHECK(dlclose(python));
  while_half_loaded();
}
