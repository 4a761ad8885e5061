// Native programs that end in several ways, for test_endings.py, which holds their expectations.
#include <sys/mman.h>
#include <unistd.h>

#include <cassert>
#include <csignal>
#include <cstdio>
#include <stdexcept>

#include "tests/scenarios/driver.h"

using namespace scenario;

namespace {

CUresult ask_for_too_much() {
  open_device();
  CUdeviceptr memory = 0;
  return cuMemAlloc(&memory, size_t{1} << 40);
}

// Its std::exception does not lie at the start of the object.
struct Tagged {
  virtual ~Tagged() = default;
  long tag = 7;
};
struct MeshError : Tagged, std::runtime_error {
  using std::runtime_error::runtime_error;
};

struct NoisyError : std::exception {
  [[nodiscard]] const char* what() const noexcept override {
    std::fputs("what() ran\n", stderr);
    return "noisy";
  }
};

}  // namespace

namespace thrust {
struct Error : std::exception {
  [[nodiscard]] const char* what() const noexcept override { return "cudaErrorMemoryAllocation: out of memory"; }
};
}  // namespace thrust

SCENARIO(throws_with_its_own_what) {
  ask_for_too_much();
  throw NoisyError();
}

SCENARIO(throws_a_frameworks_error) {
  ask_for_too_much();
  throw thrust::Error();
}

SCENARIO(throws_for_its_own_reason) {
  ask_for_too_much();
  throw MeshError("the mesh has no cells");
}

SCENARIO(throws_a_number) {
  open_device();
  throw 5;
}

SCENARIO(throws_the_error) {
  if (ask_for_too_much() != CUDA_SUCCESS) throw std::runtime_error("workspace: CUDA_ERROR_OUT_OF_MEMORY");
}

SCENARIO(asserts) {
  open_device();
  const int cells = 0;
  assert(cells > getpid());
}

SCENARIO(aborts) {
  open_device();
  std::abort();
}

// The handler's stack has 2 KiB to spare, and an inaccessible page below it.
SCENARIO(aborts_on_a_small_stack) {
  open_device();
  const size_t page = getpagesize();
  const size_t size = sysconf(_SC_MINSIGSTKSZ) + 2048;
  char* guard =
      static_cast<char*>(mmap(nullptr, page + size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(guard, page, PROT_NONE);
  const stack_t stack{.ss_sp = guard + page, .ss_flags = 0, .ss_size = size};
  sigaltstack(&stack, nullptr);
  struct sigaction action {};
  action.sa_handler = reinterpret_cast<void (*)(int)>(&abort);
  action.sa_flags = SA_ONSTACK;
  sigaction(SIGUSR1, &action, nullptr);
  std::raise(SIGUSR1);
}

SCENARIO(is_killed_after_a_failure) {
  ask_for_too_much();
  std::raise(SIGTERM);
}
