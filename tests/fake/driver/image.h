// Reads device code as the driver would. It shares nothing with analyzer/image, so that each checks the other.
#pragma once

#include <array>
#include <cstdint>
#include <cstring>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "tests/fake/driver/entry.h"

namespace cudatrace::fake {

struct KernelCode {
  struct Parameter {
    size_t offset = 0;
    size_t size = 0;
  };

  std::string name;
  std::vector<Parameter> parameters;
  int registers = 16;
  int static_shared_bytes = 0;
  int stack_bytes = 0;
  int max_threads = 0;  // from __launch_bounds__, or 0
  std::array<unsigned, 3> cluster{};
};

struct Loaded {
  CUresult result = CUDA_SUCCESS;
  std::string log;
  std::vector<KernelCode> kernels;
  std::map<std::string, uint64_t> variable_sizes;
  std::set<std::string> functions;
  std::set<std::string> external_functions;
};

// An architecture with its suffix: 'a', 'f' or none.
struct Target {
  int sm = 0;
  char suffix = 0;
};

bool cubin_runs_on(Target target, int sm);
bool ptx_compiles_for(Target target, int sm);

// `size` is known only for a file. A failure is in the result, with the compiler's log.
Loaded load_image(const void* image, int sm, size_t size = SIZE_MAX);
Loaded load_cubin(const char* image, int sm, size_t size);
Loaded load_ptx(std::string_view text, int sm);

template <class T>
T field_at(const char* bytes, size_t offset) {
  T value;
  std::memcpy(&value, bytes + offset, sizeof value);
  return value;
}

}  // namespace cudatrace::fake
