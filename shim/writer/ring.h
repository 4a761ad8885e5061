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

  // Protects the next record, which has at most `size` bytes, until the GPU has counted `word` up to `number`.
  void hold_next_record(uint64_t size, uint32_t& word, uint32_t number) {
    if (last_held_ == &word && segment_with_room(size) != nullptr) [[likely]] {
      *last_number_ = number;
    } else {
      add_hold(size, word, number);
    }
  }

  void forget_segments() {
    current_ = previous_ = nullptr;
    recent_[0] = recent_[1] = nullptr;
    count_ = 0;
  }

  // Protects what every ring holds now: any thread may have launched the kernel that faulted.
  static void keep_all();

  // The segments last written, newest first; either may be null. Another thread may read them, and must expect change.
  [[nodiscard]] std::array<format::BlockHeader*, 2> recent() const { return {recent_[0], recent_[1]}; }

  // Another thread may call this too, and must expect the segments to change as it reads them.
  template <class Visit>
  void for_each_segment(Visit visit) const {
    for (const Segment& segment : std::span(segments_).first(count_)) visit(*segment.block);
  }

 private:
  static constexpr size_t kMostSegments = 192;

  struct Segment {
    format::BlockHeader* block = nullptr;
    uint64_t turn = 0;  // as in the block, so that choosing a segment does not visit the page of each
    Keep keep = Keep::no;
    uint8_t hold_count = 0;
  };

  struct Hold {
    uint32_t* word;
    uint32_t number;

    [[nodiscard]] bool lasts() const { return static_cast<int32_t>(number - shared(*word)) > 0; }
  };

  std::span<Hold> holds_of(const Segment& segment);
  bool is_held(const Segment& segment);
  void add_hold(uint64_t size, uint32_t& word, uint32_t number);

  bool advance(uint64_t size, bool for_failure);
  Segment* grow(bool for_failure);
  Segment* least_valuable();

  Segment* current_ = nullptr;
  Segment* previous_ = nullptr;
  std::array<std::atomic<format::BlockHeader*>, 2> recent_{};
  const uint32_t* last_held_ = nullptr;  // of the latest hold in the current segment
  uint32_t* last_number_ = nullptr;
  uint64_t turns_ = 0;
  uint32_t id_ = 0;
  uint32_t keep_alls_seen_ = 0;
  Keep keep_next_ = Keep::no;
  std::atomic<size_t> count_ = 0;
  std::array<Segment, kMostSegments> segments_;
  // A segment has a hold for each stream that it has launches in.
  std::array<std::array<Hold, 32>, kMostSegments> holds_;
};

}  // namespace cudatrace::shim
