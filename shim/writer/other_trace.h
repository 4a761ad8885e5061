// The first records of a trace that another process wrote.
#pragma once

#include "shim/base/files.h"
#include "shim/format/process.h"

namespace cudatrace::shim {

class OtherTrace {
 public:
  // False unless the file is this user's, and has a trace at that offset.
  explicit OtherTrace(const File& file, uint64_t offset = 0);
  explicit operator bool() const { return process.pid != 0; }

  // False wherever that is in doubt. `is_local` says that the file lies where this host could map it.
  [[nodiscard]] bool writer_is_gone(bool is_local) const;
  // On the wall clock; its start where the end is unknown.
  [[nodiscard]] uint64_t end_ns() const;

  format::Status status;
  format::Process process;
  Text<192> run;

 private:
  const File& file_;
  Text<128> host_;
  Text<64> boot_;
};

}  // namespace cudatrace::shim
