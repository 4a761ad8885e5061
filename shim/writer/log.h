// Records that stay for the life of the trace, at an address that never changes.
#pragma once

#include "shim/format/process.h"
#include "shim/writer/file.h"
#include "shim/writer/record.h"

namespace cudatrace::shim {

// Writes the Status record, which must come first.
void start_log();
format::Status& status();
void count_dropped(format::Dropped what, uint64_t count = 1);

// Exclusive space at the end of a pool.
class LogSpace : Pinned {
 public:
  LogSpace(Pool pool, uint64_t size);
  [[nodiscard]] format::BlockHeader* block() const { return block_; }

 private:
  Lock lock_;
  format::BlockHeader* block_ = nullptr;
};

// Null when the pool has no room. `fill` runs under the log's lock.
template <class Record, class Fill = decltype(kNoItems)>
Record* try_append(Pool pool, const Record& record, Fill fill = kNoItems) {
  const uint64_t size = measure<Record>(fill);
  const LogSpace space(pool, size);
  if (space.block() == nullptr) return nullptr;
  char* out = free_space(*space.block());
  publish(*space.block(), lay_out(out, size, record, fill));
  return reinterpret_cast<Record*>(out + sizeof(format::RecordHeader));
}

// For evidence that is too large or too valuable for a ring. Its loss is counted.
template <class Record, class Fill = decltype(kNoItems)>
Record* append_evidence(const Record& record, Fill fill = kNoItems) {
  Record* written = try_append(Pool::failures, record, fill);
  if (written == nullptr) count_dropped(format::Dropped::records);
  return written;
}

// For what other records depend on, which may also take the failures' room.
template <class Record, class Fill = decltype(kNoItems)>
Record* append(const Record& record, Fill fill = kNoItems) {
  Record* written = try_append(Pool::log, record, fill);
  return written != nullptr ? written : append_evidence(record, fill);
}

}  // namespace cudatrace::shim
