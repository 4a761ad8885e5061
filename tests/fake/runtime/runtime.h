// A small libcudart, built once for each FAKE_CUDART_VERSION. It reaches the driver the way the real one does.
#pragma once

#include <cuda.h>
#include <cuda_runtime_api.h>

namespace cudatrace::fake {

inline constexpr int kRuntimeVersion = FAKE_CUDART_VERSION;

void* driver_function(const char* name);

// Sets the last error. The two APIs number their errors alike.
cudaError_t finish(int result);

// Loads and starts the driver, and makes the primary context of this thread's device current.
int enter_context();

}  // namespace cudatrace::fake

// The name is quoted before cuda.h can give it a version suffix; its type is taken after.
#define DRIVER(name)                                                                                         \
  ([] {                                                                                                      \
    static const auto resolved = reinterpret_cast<decltype(&name)>(cudatrace::fake::driver_function(#name)); \
    return resolved;                                                                                         \
  }())

#define RUNTIME_TRY(call)                                                 \
  do {                                                                    \
    if (const int failure = (call); failure != 0) return finish(failure); \
  } while (false)
