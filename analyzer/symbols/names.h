// C++ function names: demangled, taken apart and shortened.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

// The name itself when it is not a mangled one, or would take more than 256 KiB.
std::string demangle(std::string_view name);

// "void ns::fill<float>(float*, int)" gives "ns::fill": no return type, template arguments or parameters.
std::string bare_name(std::string_view demangled);

// At most `limit` bytes. Drops the return type, then the deepest template arguments, then the parameters.
std::string short_name(std::string_view demangled, size_t limit = 60);

struct KernelParameter {
  std::string type;        // "float4 const*"
  bool pointer = false;    // to data
  uint32_t alignment = 0;  // of what it points to; 0 when unknown
};

// Nothing when the name does not tell, as for an extern "C" kernel.
std::optional<std::vector<KernelParameter>> kernel_parameters(std::string_view mangled);

}  // namespace cudatrace
