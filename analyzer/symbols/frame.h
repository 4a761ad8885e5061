#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace cudatrace {

// Whose code a frame is. A report leads with the program's frames and folds the others.
enum class FrameRole {
  program,
  framework,     // PyTorch, JAX, CuPy, Thrust, the C++ and Python standard libraries
  cuda_library,  // cuBLAS, cuDNN, cuFFT, NCCL and their kin
  cuda_runtime,  // libcuda, cudart (shared or static) and the stubs that nvcc generates
  system,        // libc, the loader, the Python interpreter
};

struct Frame {
  bool python = false;
  bool inlined = false;
  FrameRole role = FrameRole::program;
  std::string function;  // demangled; empty when there is no symbol
  std::string file;
  uint32_t line = 0;
  std::string binary;   // path of the executable or library; empty for a Python frame
  uint64_t offset = 0;  // of the return address, in the binary's own addresses
};

using Stack = std::vector<Frame>;  // innermost frame first

// What starts at an address.
struct FunctionSymbol {
  std::string mangled;            // empty when no known function starts exactly there
  bool has_symbol_table = false;  // false: the binary is stripped or gone, so a missing name proves nothing
};

}  // namespace cudatrace
