// How a program that did not end well ended. Text is raw: renderers escape it.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/symbols/frame.h"

namespace cudatrace {

struct EndingSummary {
  // The most telling first.
  enum class Kind : uint8_t { exception, assertion, abort, crash, status, kill };

  struct Raised {
    std::string type;     // empty for an assertion or an abort
    std::string message;  // one line of it, or the assertion
    Stack stack;
    std::string label = "after";  // how the first exception stands to it
  };

  Kind kind = Kind::status;
  int status = 0;  // the exit status or the signal; 0 when it was not seen
  uint64_t wall_time_ns = 0;
  std::vector<Raised> raised;            // what ended it, then the exceptions that are chained to that
  std::vector<std::string> stderr_tail;  // the last lines of its stderr
  std::string rerun;                     // a command that would record them, where this run did not
  size_t process = 0;                    // an index into Report::processes
  bool is_explained = false;             // a finding says why it ended
  bool may_lack_failures = false;        // a trace had no room for some records
};

}  // namespace cudatrace
