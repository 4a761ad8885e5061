// Arithmetic on sizes from a trace, which may hold anything. A result stops at zero or at the largest value.
#pragma once

#include <cstdint>
#include <functional>
#include <limits>

namespace cudatrace {

inline uint64_t capped_sum(uint64_t a, uint64_t b) {
  return __builtin_add_overflow(a, b, &a) ? std::numeric_limits<uint64_t>::max() : a;
}

uint64_t capped_total(const auto& items, auto size_of) {
  uint64_t total = 0;
  for (const auto& item : items) total = capped_sum(total, std::invoke(size_of, item));
  return total;
}

inline uint64_t capped_product(uint64_t a, uint64_t b) {
  return __builtin_mul_overflow(a, b, &a) ? std::numeric_limits<uint64_t>::max() : a;
}

// By how much `a` is above `b`.
inline uint64_t excess(uint64_t a, uint64_t b) { return a > b ? a - b : 0; }

}  // namespace cudatrace
