// The constraints that NVIDIA's libraries put on plain arguments, for the calls that are refused without a reason.
#pragma once

#include <optional>
#include <string_view>
#include <variant>
#include <vector>

#include "analyzer/trace/call.h"

namespace cudatrace {

// A matrix's columns, or its rows, lie closer together than they are long.
struct ShortLeadingDimension {
  std::string_view argument;
  int64_t value;
  std::string_view extent;  // the argument that it must reach
  int64_t least;
  std::string_view decider;  // the argument that chose that extent, such as transa; empty when there is no choice
};

struct OutOfRange {
  std::string_view argument;
  int64_t value;
  int64_t limit;  // the nearest value that is allowed
};

struct NotAMultiple {
  std::string_view argument;
  uint64_t value;
  uint64_t unit;
  bool is_address;
};

// The product of the dimensions does not fit in an int.
struct TooManyElements {
  uint64_t elements;
};

using BrokenConstraint = std::variant<OutOfRange, ShortLeadingDimension, NotAMultiple, TooManyElements>;

// Nothing unless the library's result blames the request. A call that breaks none of these may still be wrong.
std::optional<BrokenConstraint> broken_constraint(const Call& call);

}  // namespace cudatrace
