// Writes the records of what the program raised: exceptions, failed assertions and aborts.
#pragma once

#include <string_view>

#include "shim/format/ending.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {

// An exception whose class formats its own text may do so to hide its arguments, and the shim runs none of the
// program's code. The classes of these Python packages and C++ namespaces are known to show what they were given.
inline bool is_gpu_framework(std::string_view name) {
  constexpr std::string_view kNames =
      "torch c10 triton cupy cupyx cupy_backends jax jaxlib xla numba numba_cuda cuda pycuda thrust rmm raft cudf";
  for (std::string_view rest = kNames; !rest.empty();) {
    if (take(rest, ' ') == name) return true;
  }
  return false;
}

// A long message keeps its start and its end, which is where a worker's exception is quoted.
inline void record_raised(const format::Raised& raised, std::string_view type, std::string_view message) {
  constexpr size_t kLongestType = 256;
  constexpr size_t kEachEnd = 1024;
  Text<2 * kEachEnd + 8> text;
  if (message.size() > 2 * kEachEnd) {
    text << std::string_view(message.data(), kEachEnd) << "\n...\n";
    message.remove_prefix(message.size() - kEachEnd);
  }
  text << message;
  append_evidence(raised, [&](Items& items) {
    items.add(ItemType::name, std::string_view(type.data(), std::min(type.size(), kLongestType)));
    items.add(format::kProgramText, text.view());
  });
}

}  // namespace cudatrace::shim
