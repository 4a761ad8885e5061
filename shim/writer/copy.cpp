#include "shim/writer/copy.h"

#include "shim/base/hash.h"
#include "shim/base/memory.h"
#include "shim/writer/folder.h"
#include "shim/writer/other_trace.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

// One block of the trace. The first also has the file's header.
struct CopiedExtent {
  std::string_view bytes;
  uint64_t offset = 0;
  uint64_t copied_hash = 0;
  CopiedExtent* earlier = nullptr;
};

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;  // held while the copy is written, so the trace can grow while a server is slow
  const GrowingFile* destination = nullptr;
  GrowingFile live;
  std::atomic<bool> has_live_file = false;
  std::atomic<CopiedExtent*> latest = nullptr;
  std::atomic<format::Time> updated = 0;
  bool has_heartbeat = false;
} trace_copy;

// The program may need that space itself, as NCCL does in a container's small /dev/shm.
bool suits_live_file(const char* folder) {
  struct statfs system {};
  return statfs(folder, &system) == 0 && mapping_is_safe(system) &&
         system.f_bavail * static_cast<uint64_t>(system.f_bsize) >= 8 * settings().size_limit;
}

bool create_live_file(const char* base) {
  Path& path = trace_copy.live.path;
  if (!suits_live_file(base) || !make_private_folder(base, "cudatrace-live", path)) return false;
  path << "/" << static_cast<uint64_t>(getpid()) << "." << now(CLOCK_REALTIME);
  const File file(path.c_str(), O_RDWR | O_CREAT | O_EXCL);
  trace_copy.live.adopt(file);
  if (file && file.write(trace_copy.destination->path.view(), 0)) return true;
  if (file) unlink(path.c_str());
  return false;
}

// The kernel's copy reads the header first only on a processor that keeps loads in order.
bool write_header_first(const File& file, const CopiedExtent& extent) {
  if (arch::kLoadsStayInOrder) return file.write(extent.bytes, extent.offset);
  const Scratch copy(extent.bytes.size());
  if (copy.data() == nullptr) return false;
  const size_t header = (extent.offset == 0 ? sizeof(format::FileHeader) : 0) + sizeof(format::BlockHeader);
  copy_bytes(copy.data(), extent.bytes.data(), header);
  arch::order_loads();
  copy_bytes(copy.data() + header, extent.bytes.data() + header, copy.size() - header);
  arch::order_loads();
  return file.write({copy.data(), copy.size()}, extent.offset);
}

// A block's header is read before its records, so the copy is sound unless a ring reuses the block meanwhile.
bool write_extent(const File& file, CopiedExtent& extent) {
  constexpr int kTries = 3;
  auto& block = *pointer<format::BlockHeader>(address(extent.bytes.data()));
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const uint64_t turn = shared(block.turn);
    const uint64_t hash = hash_bytes(extent.bytes);
    if (hash == extent.copied_hash) break;
    if (!write_header_first(file, extent)) return false;
    extent.copied_hash = hash;
    if (extent.offset == 0 || turn == shared(block.turn)) break;
  }
  return true;
}

// The first block goes last, because its Status vouches for the others.
bool write_changes(format::Status& status) {
  const File file(trace_copy.destination->path.c_str(), O_WRONLY);
  if (!trace_copy.destination->is(file)) return false;
  const format::Time time = trace_copy.updated = now();
  const auto size = static_cast<uint64_t>(file.status().st_size);
  int error = 0;
  for (CopiedExtent* extent = trace_copy.latest; extent != nullptr; extent = extent->earlier) {
    if (extent->offset + extent->bytes.size() > size) extent->copied_hash = 0;  // Someone may have truncated it.
    if (extent->offset == 0 && error == 0) status.copied = time;
    if (extent->offset == 0 && error != 0 && status.write_error == 0) status.write_error = error;
    if (extent->offset == 0 && trace_copy.has_heartbeat) status.heartbeat_ns = now(CLOCK_REALTIME);
    if (!write_extent(file, *extent)) error = errno;
  }
  errno = error;
  return error == 0;
}

bool has_changes() {
  for (const CopiedExtent* extent = trace_copy.latest; extent != nullptr; extent = extent->earlier) {
    if (hash_bytes(extent->bytes) != extent->copied_hash) return true;
  }
  return false;
}

// False when it should be tried again later.
bool finish_copy(const File& live, const OtherTrace& trace, const Scratch& scratch) {
  constexpr uint64_t kFlagsOffset = sizeof(format::FileHeader) + sizeof(format::BlockHeader) +
                                    sizeof(format::RecordHeader) + offsetof(format::Status, flags);
  std::string_view prefix = live.read(std::span(scratch).first(format::kLiveFilePrefix));
  const File copy((Path() << take(prefix, '\0')).c_str(), O_RDWR | O_NOFOLLOW);
  if (!copy) return errno == ENOENT;
  // The copy may be whole already, and `run` may have added to it.
  const OtherTrace copied(copy);
  if (!copied || copied.process.wall_time_ns != trace.process.wall_time_ns) return true;
  if (copied.status.end != format::End::unknown || (copied.status.flags & format::Status::kUpToDate) != 0) return true;
  for (uint64_t offset = 0;; offset += scratch.size()) {
    const std::string_view bytes = live.read(scratch, format::kLiveFilePrefix + offset);
    if (bytes.empty()) break;
    if (!copy.write(bytes, offset)) return false;
  }
  const uint32_t flags = trace.status.flags | format::Status::kUpToDate;
  return copy.write({reinterpret_cast<const char*>(&flags), sizeof flags}, kFlagsOffset);
}

}  // namespace

void begin_copy(const GrowingFile& destination) {
  trace_copy.destination = &destination;
  trace_copy.has_live_file =
      std::ranges::any_of(std::array<const char*, 3>{temporary_folder(), "/tmp", "/dev/shm"}, create_live_file);
}

std::string_view live_file_path() { return trace_copy.has_live_file ? trace_copy.live.path.view() : ""; }

char* add_copied_bytes(uint64_t offset, uint64_t size, bool& took_lock) {
  auto* extent = make<CopiedExtent>();
  if (extent == nullptr) return nullptr;
  char* memory = nullptr;
  if (trace_copy.has_live_file) {
    const File file(trace_copy.live.path.c_str(), O_RDWR);
    if (trace_copy.live.is(file)) memory = map_new_bytes(file, format::kLiveFilePrefix + offset, size);
    took_lock = memory != nullptr && offset == 0 && lock_for_life(file);
    // With a part missing, it would no longer be the truth.
    if (memory == nullptr) delete_live_file();
  }
  if (memory == nullptr) memory = static_cast<char*>(map_pages(size));
  if (memory == nullptr) return nullptr;
  *extent = {{memory, size}, offset, 0, trace_copy.latest};
  trace_copy.latest = extent;
  return memory;
}

bool update_copy(format::Status& status, format::Time time, uint64_t age) {
  if (age != 0 && time < trace_copy.updated + age) return true;
  const Lock lock(trace_copy.mutex);
  return write_changes(status);
}

bool update_copy_regularly(format::Status& status) {
  const bool is_due = now() >= trace_copy.updated + format::kHeartbeat;
  const Lock lock(trace_copy.mutex);
  trace_copy.has_heartbeat = true;
  return !(is_due || status.heartbeat_ns == 0 || has_changes()) || write_changes(status);
}

void delete_live_file() {
  if (trace_copy.has_live_file.exchange(false)) unlink(trace_copy.live.path.c_str());
}

void finish_abandoned_copies() {
  const Scratch scratch(256 * KiB);
  if (!trace_copy.has_live_file || scratch.data() == nullptr) return;
  Path path = trace_copy.live.path;
  const size_t folder_size = base_name(path.c_str()) - path.c_str();
  File(path.cut(folder_size).c_str()).for_each_entry([&](const char* name) {
    const File live((path.cut(folder_size) << name).c_str(), O_RDONLY | O_NOFOLLOW);
    const OtherTrace trace(live, format::kLiveFilePrefix);
    if (trace && trace.writer_is_gone(true) && finish_copy(live, trace, scratch)) unlink(path.c_str());
  });
}

}  // namespace cudatrace::shim
