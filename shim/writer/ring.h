// One thread's calls, in segments that are reused oldest first. Only that thread writes, so there is no lock.
#pragma once

#include "shim/writer/file.h"
#include "shim/writer/record.h"

namespace cudatrace::shim {

// Why a segment should outlast the others, least important first.
enum class Keep : uint8_t { no, graph, failure, first };

class Ring {
 public:
  static constexpr uint64_t kSegmentRoom = 32 * KiB - sizeof(format::BlockHeader);

  void set_id(uint32_t id) { id_ = id; }

  // Null when there was no room. A failure may take room that routine calls may not.
  template <class Record, class Fill = decltype(kNoItems)>
  Record* append(const Record& record, Fill fill = kNoItems, bool for_failure = true) {
    const uint64_t size = measure<Record>(fill);
    if ((current_ == nullptr || size > room_in(*current_->block)) && !advance(size, for_failure)) return nullptr;
    char* out = free_space(*current_->block);
    publish(*current_->block, lay_out(out, size, record, fill));
    return reinterpret_cast<Record*>(out + sizeof(format::RecordHeader));
  }

  // The segment being written, if it has that much room left.
  [[nodiscard]] format::BlockHeader* segment_with_room(uint64_t size) const {
    format::BlockHeader* block = recent_[0].load(std::memory_order_relaxed);
    return block != nullptr && size <= room_in(*block) ? block : nullptr;
  }

  // Protects the latest record and, for a failure, those before and after it.
  void keep(Keep why);

  // Protects what every ring holds now: any thread may have launched the kernel that faulted.
  static void keep_all();

  // The segments last written, newest first; either may be null. Another thread may read them, and must expect change.
  [[nodiscard]] std::array<format::BlockHeader*, 2> recent() const { return {recent_[0], recent_[1]}; }

 private:
  struct Segment {
    format::BlockHeader* block = nullptr;
    Keep keep = Keep::no;
  };

  bool advance(uint64_t size, bool for_failure);
  Segment* grow(bool for_failure);
  Segment* least_valuable();

  Segment* current_ = nullptr;
  Segment* previous_ = nullptr;
  std::array<std::atomic<format::BlockHeader*>, 2> recent_{};
  uint64_t turns_ = 0;
  uint32_t id_ = 0;
  uint32_t keep_alls_seen_ = 0;
  Keep keep_next_ = Keep::no;
  size_t count_ = 0;
  std::array<Segment, 192> segments_;
};

}  // namespace cudatrace::shim
