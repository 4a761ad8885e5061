#pragma once

#define XXH_INLINE_ALL
#define XXH_NO_STDLIB
#include <xxhash.h>

#include <cstdint>
#include <string_view>

namespace cudatrace::shim {

// Never 0, so that it can be a Table's key.
inline uint64_t hash_bytes(std::string_view bytes) {
  const uint64_t hash = XXH3_64bits(bytes.data(), bytes.size());
  return hash != 0 ? hash : 1;
}

}  // namespace cudatrace::shim
