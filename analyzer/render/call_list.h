// What `dump` prints.
#pragma once

#include <functional>
#include <string_view>

#include "analyzer/trace/trace.h"

namespace cudatrace {

struct CallListOptions {
  bool failures_only = false;
  bool json_lines = false;
};

// Each line is safe for a terminal, and has no newline.
void list_calls(const Trace& trace, const CallListOptions& options, const std::function<void(std::string_view)>& print);

}  // namespace cudatrace
