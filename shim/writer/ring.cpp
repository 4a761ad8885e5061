#include "shim/writer/ring.h"

#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

// The driver queues about a thousand launches, and a fault may be in the oldest of them.
constexpr size_t kRoutineSegments = 20;
constexpr size_t kFewestSegments = 3;

CUDATRACE_PER_PROCESS std::atomic<uint32_t> keep_alls = 0;

}  // namespace

void Ring::keep(Keep why) {
  if (current_ == nullptr) return;
  current_->keep = std::max(current_->keep, why);
  if (why != Keep::failure) return;
  if (current_->block->used > kSegmentRoom / 2) {
    keep_next_ = why;
  } else if (previous_ != nullptr) {
    previous_->keep = std::max(previous_->keep, why);
  }
}

std::span<Ring::Hold> Ring::holds_of(const Segment& segment) {
  return std::span(holds_[&segment - segments_.data()]).first(segment.hold_count);
}

bool Ring::is_held(const Segment& segment) { return std::ranges::any_of(holds_of(segment), &Hold::lasts); }

[[gnu::noinline]] void Ring::add_hold(uint64_t size, uint32_t& word, uint32_t number) {
  if (segment_with_room(size) == nullptr && !advance(size, false)) return;
  const std::span<Hold> holds = holds_of(*current_);
  const auto index = static_cast<size_t>(std::ranges::find(holds, &word, &Hold::word) - holds.begin());
  if (index == holds_[0].size()) return;
  if (index == holds.size()) ++current_->hold_count;
  holds_of(*current_)[index] = {&word, number};
  last_held_ = &word;
  last_number_ = &holds_of(*current_)[index].number;
}

void Ring::keep_all() { ++keep_alls; }

// A busy thread leaves a quarter of the pool to threads that have yet to start.
Ring::Segment* Ring::grow(bool for_failure) {
  const auto is_routine = [&](const Segment& segment) { return segment.keep == Keep::no && !is_held(segment); };
  const auto routine = static_cast<size_t>(std::ranges::count_if(std::span(segments_).first(count_), is_routine));
  if (count_ == segments_.size() || routine >= kRoutineSegments) return nullptr;
  if (count_ >= kFewestSegments && fullness(Pool::rings) >= 75) return nullptr;
  format::BlockHeader* block = add_block(Pool::rings, kSegmentRoom);
  if (block == nullptr && count_ < 2 && for_failure) block = add_block(Pool::failures, kSegmentRoom);
  if (block == nullptr) return nullptr;
  block->ring = id_;
  segments_[count_].block = block;
  return &segments_[count_++];
}

// Kept segments give way when they would leave the latest calls less than a quarter of the ring. Among failures the
// earliest stay, being the likeliest roots, and so do the latest. Among launches in flight the earliest
// stay, since the GPU is running those.
Ring::Segment* Ring::least_valuable() {
  const std::span<Segment> all = std::span(segments_).first(count_);
  const uint64_t recent = std::min(kRoutineSegments, count_ / 4 + 1);
  const auto worth = [&](const Segment& segment) {
    const bool is_recent = segment.turn + recent >= turns_;
    const bool early = segment.keep == Keep::failure && static_cast<size_t>(&segment - all.data()) < count_ / 2;
    const bool in_flight = !is_recent && is_held(segment);
    return std::array<uint64_t, 5>{is_recent, in_flight, static_cast<uint64_t>(segment.keep), early,
                                   in_flight ? ~segment.turn : segment.turn};
  };
  return all.empty() ? nullptr : &*std::ranges::min_element(all, {}, worth);
}

bool Ring::advance(uint64_t size, bool for_failure) {
  if (const uint32_t seen = keep_alls.load(std::memory_order_relaxed); seen != keep_alls_seen_) {
    keep_alls_seen_ = seen;
    for (Segment& segment : std::span(segments_).first(count_)) segment.keep = std::max(segment.keep, Keep::failure);
  }
  Segment* next = size <= kSegmentRoom ? grow(for_failure) : nullptr;
  if (next == nullptr && size <= kSegmentRoom) next = least_valuable();
  if (next == nullptr) {
    count_dropped(format::Dropped::records);
    return false;
  }
  shared(next->block->used).store(0);
  shared(next->block->turn).store(turns_);
  arch::order_stores();  // A reader that sees a new record must also see the new turn.
  next->turn = turns_;
  next->keep = turns_++ == 0 ? Keep::first : keep_next_;
  next->hold_count = 0;
  last_held_ = nullptr;
  keep_next_ = Keep::no;
  previous_ = current_;
  current_ = next;
  recent_[1] = recent_[0].exchange(next->block);
  return true;
}

}  // namespace cudatrace::shim
