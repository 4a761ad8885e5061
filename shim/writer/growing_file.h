// A file of this process's that grows at its end. It is opened anew for each use.
#pragma once

#include <sys/statfs.h>

#include "shim/base/files.h"

namespace cudatrace::shim {

// On a network or copy-on-write file system a store into a mapping can raise SIGBUS, even with the space reserved.
bool mapping_is_safe(const struct statfs& system);

class GrowingFile {
 public:
  Path path;

  // Learns which file has that path now.
  void adopt(const File& file);
  // The path may since have been given to some other file. errno then says that this one is gone.
  [[nodiscard]] bool is(const File& file) const;

 private:
  dev_t device_ = 0;
  ino_t inode_ = 0;
};

bool resize(const File& file, uint64_t size);

bool reserve_bytes(const File& file, uint64_t offset, uint64_t size);

// Reserves those bytes and maps them. Null on failure, with errno.
char* map_new_bytes(const File& file, uint64_t offset, uint64_t size);

// Replaces each mapping that map_new_bytes has made with a copy in plain memory.
void make_mappings_private();

// The lock lasts as long as a mapping that is made through this very `file`, and so ends with the process. Unlike a pid
// it means the same in every container. It is for local file systems only, where it cannot block.
bool lock_for_life(const File& file);
bool is_locked(const File& file);

}  // namespace cudatrace::shim
