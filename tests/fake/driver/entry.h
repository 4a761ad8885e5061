// What every entry point does first: injection, then the checks that the real driver makes before its own work.
#pragma once

// Declares every version of every function under its own symbol name.
#define __CUDA_API_VERSION_INTERNAL
#include <cuda.h>

#include <atomic>
#include <mutex>
#include <string>
#include <string_view>

#include "tests/fake/setup.h"

namespace cudatrace::fake {

// Each level includes those before it.
enum class Need { nothing, init, context, healthy_context };

struct Injection;
Injection* injection_for(std::string_view symbol);
CUresult enter(Injection* injection, Need need);

// Whether the call in progress came in through its _ptsz or _ptds form.
bool in_per_thread_form();

// Gives `message` to the log callback, on this thread, and returns `code`.
CUresult refuse(CUresult code, const std::string& message);

// Held by everything but launches and queries.
std::unique_lock<std::recursive_mutex> lock_driver();

template <class T, class Value>
CUresult store(T* out, Value value) {
  if (out == nullptr) return CUDA_ERROR_INVALID_VALUE;
  *out = static_cast<T>(value);
  return CUDA_SUCCESS;
}

}  // namespace cudatrace::fake

#define FAKE_TRY(call)                                                            \
  do {                                                                            \
    if (const CUresult failure = (call); failure != CUDA_SUCCESS) return failure; \
  } while (false)

#define FAKE_ENTER(need)                                       \
  static Injection* const injection = injection_for(__func__); \
  FAKE_TRY(enter(injection, Need::need))

#define FAKE_API extern "C" CUresult

// Stands for a function that is newer than the shim's headers. Its arguments fill every kind of register and the stack.
FAKE_API cuFunctionOfTheFuture(double* sum, int a, int b, int c, int d, int e, int f, float g, double h);
