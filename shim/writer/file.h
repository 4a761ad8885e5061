// The trace file, as blocks of memory. They are mapped from the file where that is safe, so that what is stored
// survives a kill. Elsewhere the file is a copy, as copy.h describes.
#pragma once

#include "shim/format/file.h"
#include "shim/writer/folder.h"

namespace cudatrace::shim {

// Each has its own share of the size limit, so that no flood of one kind crowds out the others.
enum class Pool { log, kernels, failures, objects, images, rings };
inline constexpr size_t kPoolCount = 6;

// Says why on stderr when it fails.
bool open_trace_file(const Destination& destination);
const Path& trace_path();
bool trace_is_mapped();
bool trace_is_locked();

// The block that follows the file's header. It belongs to Pool::log.
format::BlockHeader* first_block();

// A block with room for at least `size` bytes of records, or null.
format::BlockHeader* add_block(Pool pool, uint64_t size);

// How much of the pool's share is taken, in percent.
unsigned fullness(Pool pool);

// Copies out what has changed, if the last copy is at least that old.
void flush(format::Time time = 0, uint64_t age = 0);

// From here on a thread does that every second, and only a flush with no age has any work. It is for a process in which
// the driver has started, and has threads of its own: some programs must have no second thread before then.
void keep_flushing();

// In a forked child. The blocks stay where they are, and nothing that is stored in them reaches the file.
void leave_trace_to_parent();

// As the process ends. Records may still be added, in case it does not.
void close_trace_file(bool keeps);

inline char* free_space(format::BlockHeader& block) { return reinterpret_cast<char*>(&block + 1) + block.used; }
inline uint64_t room_in(const format::BlockHeader& block) { return block.size - block.used; }

// Makes the bytes after the used ones part of the trace. The store releases them, so a reader must load `used` first.
inline void publish(format::BlockHeader& block, uint64_t size) {
  shared(block.used).store(block.used + size, std::memory_order_release);
}

}  // namespace cudatrace::shim
