// Where a trace goes.
#pragma once

#include "shim/base/files.h"

namespace cudatrace::shim {

struct Destination {
  std::string_view base;  // what a relative folder is relative to
  std::string_view program;
  std::string_view host;
  int rank = -1;
};

// Makes the folder and an empty file in it that no other process has, and leaves the file's absolute path in `path`.
// On failure `path` is the folder, and errno says why.
bool create_trace_file(const Destination& destination, Path& path);

// The right to add bytes to the folder of a trace, within CUDATRACE_MAX_FOLDER. Other processes wait while it is held.
class FolderRoom : Pinned {
 public:
  FolderRoom(const Path& file, uint64_t bytes);
  ~FolderRoom();
  explicit operator bool() const { return granted_; }

 private:
  int folder_ = -1;
  bool granted_ = true;
};

}  // namespace cudatrace::shim
