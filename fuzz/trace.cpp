#include "fuzz/exercise_trace.h"

extern "C" int LLVMFuzzerTestOneInput(const uint8_t* data, size_t size) {
  cudatrace::exercise_trace({reinterpret_cast<const char*>(data), size});
  return 0;
}
