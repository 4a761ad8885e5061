// Whether anything but the program has written to the file that is its stderr.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <map>
#include <optional>
#include <string>

#include "analyzer/support/file.h"

namespace cudatrace {

// A file does not say who wrote a line, so this rules the other writers out. One that came and went has closed the
// file. One that has it open, as the shell of a script does, wrote nothing if its count of written bytes stood still.
// That count includes the children that it has waited for.
class LogWriters {
 public:
  // Made before the program starts. Its processes, orphans included, are known by `setting` in their environment.
  explicit LogWriters(std::string setting);

  // Asked after the program has been waited for, with the number of bytes by which the file has grown.
  [[nodiscard]] bool was_only_the_program(uint64_t growth) const;

 private:
  using WrittenBytes = std::map<pid_t, uint64_t>;

  // Leaves out those that have written nothing, and has no value if some count cannot be read.
  [[nodiscard]] std::optional<WrittenBytes> other_writers() const;

  std::string setting_;
  Descriptor closings_;
  std::optional<WrittenBytes> others_at_start_;
};

}  // namespace cudatrace
