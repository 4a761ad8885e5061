// Launches whose stacks are easy to confuse. Each passes, as its grid's width, an address that its stack must hold.
#include <alloca.h>

#include "tests/shim/programs/workload.h"

using namespace scenario;

extern "C" const char __executable_start;

#define RETURN_OFFSET() static_cast<unsigned>(static_cast<char*>(__builtin_return_address(0)) - &__executable_start)

namespace {

CUfunction witness_kernel;
volatile int keeps_calls_out_of_tail_position;

[[gnu::noinline]] void descend(int depth, unsigned witness) {
  if (depth > 0) {
    descend(depth - 1, witness);
  } else {
    CHECK(cuLaunchKernel(witness_kernel, witness, 1, 1, 1, 1, 1, 0, nullptr, nullptr, nullptr));
  }
  keeps_calls_out_of_tail_position = depth;
}

[[gnu::noinline]] void witness_caller(int depth) {
  descend(depth, RETURN_OFFSET());
  keeps_calls_out_of_tail_position = 0;
}

template <int Which>
[[gnu::noinline]] void twin(int depth) {
  witness_caller(depth);
  keeps_calls_out_of_tail_position = Which;
}

// What an earlier, deeper call left inside the buffer is never overwritten, so it still looks like that call's frames.
[[gnu::noinline]] void launch_below_buffer(size_t bytes) {
  void* buffer = alloca(bytes);
  asm volatile("" : : "r"(buffer) : "memory");
  descend(0, RETURN_OFFSET());
  keeps_calls_out_of_tail_position = 0;
}

template <int Which>
[[gnu::noinline]] void split_buffer(size_t above, size_t below) {
  void* buffer = alloca(above);
  asm volatile("" : : "r"(buffer) : "memory");
  launch_below_buffer(below);
  keeps_calls_out_of_tail_position = Which;
}

}  // namespace

SCENARIO(launches_from_twin_callers) {
  open_device();
  witness_kernel = kernel("empty");
  for (const int depth : {0, 1, 7, 30}) {
    for (int round = 0; round < 8; ++round) (round % 3 == 0 ? twin<1> : twin<2>)(depth);
  }
}

// The two buffers always add up to the same size, so every launch is made with one stack pointer.
SCENARIO(launches_below_alloca) {
  open_device();
  witness_kernel = kernel("empty");
  for (int round = 0; round < 32; ++round) {
    const size_t above = round % 4 < 2 ? 1024 : 16;
    (round % 4 < 2 ? split_buffer<1> : split_buffer<2>)(above, 2048 - above);
  }
}
