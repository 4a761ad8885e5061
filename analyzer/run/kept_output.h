#pragma once

#include <set>
#include <string>

#include "analyzer/support/bytes.h"

namespace cudatrace {

inline constexpr size_t kStderrTailSize = 8192;

// What is kept of a program's stderr.
struct KeptOutput {
  std::string tail;        // the last lines, at most kStderrTailSize bytes
  std::string assertions;  // the first line for each distinct device assertion, wherever it came
  // From a log that others may have written to. It is the program's only if the program is known to have failed one.
  std::string unattributed_assertion;
};

// Follows a stream of any length in bounded memory.
class OutputKeeper {
 public:
  void add(Bytes bytes);
  [[nodiscard]] KeptOutput kept() const;

 private:
  void note_assertion(std::string_view line);

  std::string recent_;
  size_t scanned_ = 0;  // of recent_, up to the start of the line that is still open
  std::string assertions_;
  std::set<std::string> asserting_places_;
};

}  // namespace cudatrace
