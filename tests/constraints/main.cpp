// Makes three calls for each pair: the bad one, the good one, and the good one again with the function made to return
// the bad one's result. Only a call that fails has all of its arguments recorded, so it is the third that shows whether
// a row blames a good value. Writes a line for each pair, which tests/causes/constraints_test.cpp judges.
#include <dlfcn.h>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdio>
#include <cstring>
#include <span>

#include "tests/constraints/calls.h"
#include "tests/constraints/pairs.h"

namespace {

constexpr unsigned kSecondsForAPair = 30;

int results = -1;  // cuBLAS prints to stdout
int forced_result = 0;
int64_t last_call_ns = 0;  // by the trace's clock

// The shim answers dlsym with stubs of its own, so this asks the C library's.
char* real_function(const char* symbol) {
  const auto lookup = reinterpret_cast<decltype(&dlsym)>(dlvsym(dlopen("libc.so.6", RTLD_LAZY), "dlsym", "GLIBC_2.34"));
  for (const char* library : {"libcuda.so.1", "libcudart.so.13", "libcublas.so.13", "libcusolver.so.12",
                              "libcusparse.so.12", "libcufft.so.12", "libcurand.so.10", "libcudnn.so.9"}) {
    if (void* function = lookup(dlopen(library, RTLD_LAZY), symbol)) return static_cast<char*>(function);
  }
  std::abort();
}

// In this process's own copy of the library. A second swap undoes the first.
void swap_code(char* function, std::span<char> code) {
  const uintptr_t offset = reinterpret_cast<uintptr_t>(function) % getpagesize();
  if (mprotect(function - offset, offset + code.size(), PROT_READ | PROT_WRITE | PROT_EXEC) != 0) std::abort();
  std::swap_ranges(code.begin(), code.end(), function);
}

void run_pair(const Pair& pair) {
  alarm(kSecondsForAPair);
  const int bad = pair.call(false);
  const int64_t bad_ns = last_call_ns;
  const int good = pair.call(true);
  forced_result = bad;
  pair.call(true);
  forced_result = 0;
  dprintf(results, "%d\t%d\t%d\t%ld\t%ld\t%s\t%s\n", good, bad, getpid(), bad_ns, last_call_ns, pair.argument,
          pair.description);
}

}  // namespace

int call_under_test(const char* symbol, const std::function<int()>& call) {
#ifndef __x86_64__
#error "Give this processor's code for a function that returns a constant."
#endif
  std::array<char, 6> code = {'\xb8', 0, 0, 0, 0, '\xc3'};  // mov eax, forced_result; ret
  std::memcpy(&code[1], &forced_result, sizeof forced_result);
  if (forced_result != 0) swap_code(real_function(symbol), code);
  const int result = call();
  last_call_ns = std::chrono::nanoseconds(std::chrono::steady_clock::now().time_since_epoch()).count();
  if (forced_result != 0) swap_code(real_function(symbol), code);
  return result;
}

int main(int argc, char** argv) {
  if (argc == 2) results = open(argv[1], O_WRONLY | O_CREAT | O_TRUNC | O_APPEND, 0644);
  if (results < 0) return std::fputs("usage: pairs RESULTS, which is a file to write\n", stderr), 2;
  for (const Pairs& pairs : groups_of_pairs()) {
    if (fork() != 0) continue;
    if (cudaSetDevice(0) != cudaSuccess) return std::fputs("pairs: there is no GPU\n", stderr), 1;
    std::ranges::for_each(pairs, run_pair);
    return 0;
  }
  bool all_ran = true;
  for (int status = 0; wait(&status) > 0;) all_ran = all_ran && status == 0;
  return all_ran ? 0 : 1;
}
