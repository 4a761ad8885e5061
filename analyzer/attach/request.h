// What `cudatrace attach` is asked to do.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <string>
#include <string_view>

namespace cudatrace {

inline constexpr std::string_view kOtherWay = "start it with cudatrace run instead";

struct AttachRequest {
  pid_t pid = 0;
  std::string shim;
  std::string folder;  // as CUDATRACE_OUTPUT has it; empty for the process's own default
  std::chrono::milliseconds patience{};
};

}  // namespace cudatrace
