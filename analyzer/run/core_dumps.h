// How `run --core` asks the driver for a GPU core dump.
#pragma once

#include <filesystem>
#include <string>

#include "analyzer/run/recording.h"

namespace cudatrace {

// The driver lets everyone read a dump, and the umask is the program's own. So the dump is written in a private folder
// inside the one that it is meant for, and moves there once its mode is private too.
class CoreDumps {
 public:
  // Adds the driver's variables for a dump without memory, which ends up beside the traces unless the user named it.
  explicit CoreDumps(Recording& recording);
  CoreDumps(const CoreDumps&) = delete;
  CoreDumps& operator=(const CoreDumps&) = delete;
  ~CoreDumps();

  // Called once the program has ended.
  void move_into_place() const;

 private:
  std::filesystem::path private_folder_;  // empty if the dump does not go to a file
  std::string setting_;
};

}  // namespace cudatrace
