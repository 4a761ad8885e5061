#include "shim/writer/growing_file.h"

#include <linux/magic.h>
#include <sys/mman.h>

#include <algorithm>

#include "shim/base/memory.h"

namespace cudatrace::shim {
namespace {

// F_OFD_GETLK and F_OFD_SETLK, which the oldest glibc's headers lack.
constexpr int kTestLock = 36;
constexpr int kSetLock = 37;

constinit std::array<char, 32 * KiB> zeros{};

struct FileMapping {
  void* memory = nullptr;
  uint64_t size = 0;
  const FileMapping* earlier = nullptr;
};
CUDATRACE_PER_PROCESS const FileMapping* latest_mapping = nullptr;

}  // namespace

bool mapping_is_safe(const struct statfs& system) {
  constexpr std::array<uint64_t, 5> kSafe = {EXT4_SUPER_MAGIC, TMPFS_MAGIC, /* XFS */ 0x58465342,
                                             /* overlayfs */ 0x794c7630, /* F2FS */ 0xf2f52010};
  return std::ranges::count(kSafe, static_cast<uint64_t>(system.f_type)) != 0;
}

void GrowingFile::adopt(const File& file) {
  const struct stat status = file.status();
  device_ = status.st_dev;
  inode_ = status.st_ino;
}

bool GrowingFile::is(const File& file) const {
  if (!file) return false;
  const struct stat status = file.status();
  errno = ENOENT;
  return status.st_dev == device_ && status.st_ino == inode_;
}

bool resize(const File& file, uint64_t size) {
  return file_size_allowed(size) && syscall(SYS_ftruncate, file.descriptor(), size) == 0;
}

// Writing reserves the room as fallocate would, and no seccomp filter takes it amiss.
bool reserve_bytes(const File& file, uint64_t offset, uint64_t size) {
  for (uint64_t done = 0; done < size; done += zeros.size()) {
    if (!file.write({zeros.data(), std::min<uint64_t>(zeros.size(), size - done)}, offset + done)) return false;
  }
  return true;
}

char* map_new_bytes(const File& file, uint64_t offset, uint64_t size) {
  if (!reserve_bytes(file, offset, size)) return nullptr;
  // Where pages are larger than the format's alignment, a block starts inside a page that its neighbour also maps.
  const uint64_t skew = offset % page_size();
  void* memory = mmap(nullptr, size + skew, PROT_READ | PROT_WRITE, MAP_SHARED, file.descriptor(),
                      static_cast<off_t>(offset - skew));
  if (memory == MAP_FAILED) return nullptr;
  if (auto* mapping = make<FileMapping>())
    latest_mapping = new (mapping) FileMapping{memory, size + skew, latest_mapping};
  return static_cast<char*>(memory) + skew;
}

void make_mappings_private() {
  for (const FileMapping* mapping = latest_mapping; mapping != nullptr; mapping = mapping->earlier) {
    void* copy = map_pages(mapping->size);
    if (copy == nullptr) return;
    copy_bytes(copy, mapping->memory, mapping->size);
    mremap(copy, mapping->size, mapping->size, MREMAP_MAYMOVE | MREMAP_FIXED, mapping->memory);
  }
}

bool lock_for_life(const File& file) {
  struct flock whole {
    .l_type = F_RDLCK
  };
  return fcntl(file.descriptor(), kSetLock, &whole) == 0;
}

bool is_locked(const File& file) {
  struct flock whole {
    .l_type = F_WRLCK
  };
  return fcntl(file.descriptor(), kTestLock, &whole) == 0 && whole.l_type != F_UNLCK;
}

}  // namespace cudatrace::shim
