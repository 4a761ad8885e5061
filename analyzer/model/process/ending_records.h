// What a trace holds about the end of its program, copied out so that other processes of the job can consult it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/trace/trace.h"
#include "shim/format/ending.h"

namespace cudatrace {

struct Raised : format::Raised {
  std::string type;  // "KeyError", "std::runtime_error"; empty for an assertion or an abort
  std::string message;
  // It is the exception itself, or came to it through causes and groups alone. Otherwise it was only being handled.
  bool is_direct = true;

  bool has(Flag flag) const { return (flags & flag) != 0; }
  bool is_exception() const { return kind == Kind::python_exception || kind == Kind::cpp_exception; }
};

// An exception, and then those that are chained to it. The members of a group come before the group.
using RaisedChain = std::vector<Raised>;

struct LastWords : format::LastWords {
  std::string text;
  std::string assertions;
};

struct EndingRecords {
  static EndingRecords of(const Trace& trace);

  std::vector<RaisedChain> raised;  // by time
  std::optional<LastWords> last_words;
  std::vector<std::string> launcher;
};

}  // namespace cudatrace
