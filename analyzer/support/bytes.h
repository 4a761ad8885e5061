// Bounds-checked reads. Traces and images come from strangers, so every parser goes through these.
#pragma once

#include <cstdint>
#include <cstring>
#include <string_view>
#include <type_traits>

#include "analyzer/support/error.h"

namespace cudatrace {

using Bytes = std::string_view;

inline bool holds(Bytes bytes, uint64_t offset, uint64_t size) {
  return offset <= bytes.size() && size <= bytes.size() - offset;
}

inline Bytes slice(Bytes bytes, uint64_t offset, uint64_t size) {
  if (!holds(bytes, offset, size)) {
    throw InputError("{} bytes are needed at offset {}, but the data ends at {}", size, offset, bytes.size());
  }
  return bytes.substr(offset, size);
}

template <class T>
T read_at(Bytes bytes, uint64_t offset) {
  static_assert(std::is_trivially_copyable_v<T>);
  T value;
  std::memcpy(&value, slice(bytes, offset, sizeof(T)).data(), sizeof(T));
  return value;
}

// The text at `offset`, up to its NUL or the end of the data.
inline std::string_view c_string_at(Bytes bytes, uint64_t offset) {
  const Bytes rest = slice(bytes, offset, offset <= bytes.size() ? bytes.size() - offset : 0);
  return rest.substr(0, rest.find('\0'));
}

}  // namespace cudatrace
