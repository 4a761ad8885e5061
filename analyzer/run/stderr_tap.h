// Learns what the program writes to stderr without changing the bytes or their order.
#pragma once

#include <memory>
#include <string>

#include "analyzer/run/kept_output.h"

namespace cudatrace {

// A file is read back afterwards, and a pipe gets a relay in front of it. A terminal, a socket, a named pipe or a
// device is left alone and nothing is kept, because the program could tell any stand-in from the real one.
class StderrTap {
 public:
  // Chooses by what this process's stderr is. `run` is the program's CUDATRACE_RUN.
  static std::unique_ptr<StderrTap> open(const std::string& run);

  // It must outlive the report, and go before this process ends.
  virtual ~StderrTap() = default;

  // Called between fork and exec.
  virtual void connect_program() const {}

  // Called once the program has ended. What this process writes to stderr from then on follows the program's output,
  // and does not wait for a reader that may be waiting for this process.
  virtual KeptOutput finish() { return {}; }
};

}  // namespace cudatrace
