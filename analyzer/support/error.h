#pragma once

#include <fmt/core.h>

#include <stdexcept>
#include <utility>

namespace cudatrace {

// Input that cannot be used. The message is one sentence for the user, and the command exits 2 with it.
class InputError : public std::runtime_error {
 public:
  template <class... Args>
  explicit InputError(fmt::format_string<Args...> format, Args&&... args)
      : std::runtime_error(fmt::format(format, std::forward<Args>(args)...)) {}
};

}  // namespace cudatrace
