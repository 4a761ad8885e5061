// The process that stands between a pipe or a socket on stderr and those who write to it under `run`.
#pragma once

#include "analyzer/run/kept_output.h"
#include "analyzer/support/file.h"

namespace cudatrace {

// It is a process of its own, so that a daemon which outlives the program keeps its stderr, and so that `run` need wait
// neither for the daemon nor for a reader that is itself waiting for `run`.
class StderrRelay {
 public:
  // Copies from the pipe `source`, which may be -1, until its last writer has gone or stderr's reader has. The writers
  // then get SIGPIPE, as they would without it.
  explicit StderrRelay(int source);
  StderrRelay(const StderrRelay&) = delete;
  StderrRelay& operator=(const StderrRelay&) = delete;
  // Returns when everything has reached the real stderr, or its reader has taken nothing for a while.
  ~StderrRelay();

  [[nodiscard]] bool has_started() const { return has_started_; }

  // Called once the program has ended. From then on this process's stderr leads to the relay too, so that the report
  // comes after all of the program's output.
  KeptOutput finish();

 private:
  Descriptor control_;  // shutting it down asks for what has been kept
  Descriptor report_;   // the relay closes its end when `run` may exit
  Descriptor real_stderr_;
  bool has_started_ = false;
};

}  // namespace cudatrace
