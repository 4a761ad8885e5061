#include "shim/writer/file.h"

#include <sys/mman.h>

#include <algorithm>
#include <cstring>

#include "shim/base/memory.h"
#include "shim/base/own_thread.h"
#include "shim/base/proc.h"
#include "shim/writer/cap.h"
#include "shim/writer/copy.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

constexpr std::array<uint64_t, kPoolCount> kSharePercent = {12, 10, 13, 22, 18, 25};
constexpr uint64_t kFirstExtentSize = 32 * KiB;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  GrowingFile file;
  TraceFolder folder;
  bool mapped = false;
  bool is_locked = false;
  bool applies_default_cap = false;
  std::atomic<bool> is_given_up = false;  // It was deleted, or is the parent's.
  std::atomic<bool> has_copier = false;
  std::atomic<bool> complained = false;
  uint64_t size = 0;
  uint64_t size_limit = 0;
  std::array<format::Time, kPoolCount> retry_at{};
  std::array<std::atomic<uint64_t>, kPoolCount> taken{};
  format::BlockHeader* first = nullptr;
} trace;

// The Status record is in the first block, which has its room on the disk already.
void note_write_error(int error) {
  if (trace.is_given_up) return;
  if (trace.first != nullptr && status().write_error == 0) status().write_error = error;
  if (trace.complained.exchange(true)) return;
  const char* why = error == format::Status::kFolderIsFull ? "the folder is at CUDATRACE_MAX_FOLDER" : strerror(error);
  say({"cannot write to ", trace.file.path.view(), " (", why, "); the program runs on, not fully recorded"}, true);
}

// Processes share the folder with no lock, which a stopped one could keep. Each makes its file longer before it adds up
// the sizes, so of two that grow at once, at least one counts the other. Where nothing can be deleted, a process still
// gets the little that shows that it ran and how it failed, lest an older run pass for the latest.
bool has_room_in_folder(Pool pool, uint64_t size) {
  constexpr uint64_t kStartOfPool = 96 * KiB;
  if (settings().folder_limit == 0) return true;
  const File file(trace.file.path.c_str(), O_WRONLY);
  if (!trace.file.is(file) || !resize(file, trace.size + size)) return true;  // Writing will fail too, and say why.
  const bool is_start = trace.taken[static_cast<size_t>(pool)] + size <= kStartOfPool;
  const bool is_routine = !is_start && (pool == Pool::rings || pool == Pool::images);
  return make_room(trace.folder, is_routine ? Worth::routine : Worth::needed) ||
         (is_start && (pool == Pool::log || pool == Pool::failures));
}

char* add_mapped_bytes(uint64_t size) {
  const File file(trace.file.path.c_str(), O_RDWR);
  char* memory = trace.file.is(file) ? map_new_bytes(file, trace.size, size) : nullptr;
  if (memory != nullptr && trace.size == 0) trace.is_locked = lock_for_life(file);
  return memory;
}

char* add_bytes(uint64_t size) {
  if (!file_size_allowed(trace.size + size)) return nullptr;
  if (trace.mapped) {
    char* memory = add_mapped_bytes(size);
    if (memory != nullptr || trace.size != 0) return memory;
    trace.mapped = false;
  }
  if (trace.size == 0) {
    const File file(trace.file.path.c_str(), O_RDWR);
    if (!trace.file.is(file) || !reserve_bytes(file, 0, size)) return nullptr;
    // `cudatrace report PID` finds a trace among the process's mappings, so this one has one that is never touched.
    [[maybe_unused]] const void* sign = mmap(nullptr, page_size(), PROT_NONE, MAP_PRIVATE, file.descriptor(), 0);
    begin_copy(trace.file);
  }
  bool took_lock = false;
  char* memory = add_copied_bytes(trace.size, size, took_lock);
  trace.is_locked = trace.is_locked || took_lock;
  return memory;
}

char* extend(Pool pool, uint64_t size) {
  const NoSignals no_fork_in_a_handler;
  if (trace.is_given_up) return nullptr;
  const bool has_room = has_room_in_folder(pool, size);
  if (char* memory = has_room ? add_bytes(size) : nullptr) {
    trace.size += size;
    trace.taken[static_cast<size_t>(pool)] += size;
    return memory;
  }
  note_write_error(has_room ? errno : format::Status::kFolderIsFull);
  trace.retry_at[static_cast<size_t>(pool)] = now() + (has_room ? 100 * kMillisecond : kSecond);
  // Half a reservation would look like a cut-off block.
  if (const File file(trace.file.path.c_str(), O_WRONLY); trace.file.is(file)) resize(file, trace.size);
  return nullptr;
}

uint64_t share_of(Pool pool) { return trace.size_limit / 100 * kSharePercent[static_cast<size_t>(pool)]; }

// These wait for other traces' servers, perhaps for ever, so they have a thread that does nothing else.
void* tidy_up(void* /*unused*/) {
  finish_abandoned_copies();
  if (trace.applies_default_cap) apply_default_cap(trace.folder);
  return nullptr;
}

// A program that fails mostly does so early, so the first copies come sooner. The thread never keeps a process alive.
void* keep_copying(void* /*unused*/) {
  for (uint64_t pause = 30 * kMillisecond; !trace.is_given_up; pause = std::min(2 * pause, kSecond)) {
    usleep(pause / 1000);
    if (!update_copy_regularly(status())) note_write_error(errno);
    if (process_state(getpid()).live_threads == 1) break;
  }
  return nullptr;
}

}  // namespace

bool open_trace_file(const Destination& destination) {
  const Lock lock(trace.mutex);
  Path& path = trace.file.path;
  if (!create_trace_file(destination, path)) {
    note_write_error(errno);
    return false;
  }
  {
    const File file(path.c_str());
    struct statfs system {};
    trace.file.adopt(file);
    trace.mapped = fstatfs(file.descriptor(), &system) == 0 && mapping_is_safe(system);
  }
  trace.folder = {path, destination.run, trace.mapped};
  trace.folder.path.cut(base_name(path.c_str()) - path.c_str());
  trace.size_limit = settings().size_limit;
  char* memory = extend(Pool::log, kFirstExtentSize);
  if (memory == nullptr) {
    const KeepErrno keep;
    unlink(path.c_str());
    return false;
  }
  // One rank of those that share a folder is enough.
  const bool has_own_folder = settings().output.view().find('%') != std::string_view::npos;
  trace.applies_default_cap = settings().has_default_cap && (destination.rank <= 0 || has_own_folder);
  if (trace.applies_default_cap && trace.mapped) apply_default_cap(trace.folder);
  const auto* header = new (memory) format::FileHeader;
  trace.first = new (memory + header->first_block)
      format::BlockHeader{.size = kFirstExtentSize - sizeof *header - sizeof(format::BlockHeader)};
  return true;
}

const Path& trace_path() { return trace.file.path; }
bool trace_is_mapped() { return trace.mapped; }
bool trace_is_locked() { return trace.is_locked; }
format::BlockHeader* first_block() { return trace.first; }

format::BlockHeader* add_block(Pool pool, uint64_t size) {
  size = (size + sizeof(format::BlockHeader) + format::kBlockAlignment - 1) & ~uint64_t{format::kBlockAlignment - 1};
  const std::atomic<uint64_t>& taken = trace.taken[static_cast<size_t>(pool)];
  if (taken + size > share_of(pool)) return nullptr;
  const Lock lock(trace.mutex);
  if (taken + size > share_of(pool) || now() < trace.retry_at[static_cast<size_t>(pool)]) return nullptr;
  char* memory = extend(pool, size);
  if (memory == nullptr) return nullptr;
  // Magic and size go in as one store, so that a kill cannot part them.
  shared(*reinterpret_cast<uint64_t*>(memory))
      .store((size - sizeof(format::BlockHeader)) << 32 | format::kBlockMagic, std::memory_order_release);
  return std::launder(reinterpret_cast<format::BlockHeader*>(memory));
}

unsigned fullness(Pool pool) {
  return share_of(pool) != 0 ? trace.taken[static_cast<size_t>(pool)] * 100 / share_of(pool) : 100;
}

void flush(format::Time time, uint64_t age) {
  if (trace.mapped || trace.first == nullptr || trace.is_given_up || (age != 0 && trace.has_copier)) return;
  if (!update_copy(status(), time, age)) note_write_error(errno);
}

void keep_flushing() {
  if (trace.mapped || trace.has_copier.exchange(true)) return;
  flush();
  trace.has_copier = start_own_thread(keep_copying);
  start_own_thread(tidy_up);
}

void leave_trace_to_parent() {
  trace.is_given_up = true;
  make_mappings_private();
}

void close_trace_file(bool keeps) {
  trace.is_given_up = !keeps;
  if (!keeps) unlink(trace.file.path.c_str());
  if (trace.mapped) return;
  // Where the copy cannot be written, the live file waits for a reader.
  if (keeps && !update_copy(status(), 0, 0) && errno != ENOENT) return note_write_error(errno);
  delete_live_file();
}

}  // namespace cudatrace::shim
