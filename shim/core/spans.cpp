#include "shim/core/spans.h"

#include <sys/syscall.h>

#include "shim/core/session.h"
#include "shim/core/thread.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

using format::Span;

// The driver queues about a thousand launches, and each of them may have a span of its own.
constexpr size_t kRoutineSpans = 1024;
constexpr size_t kFewestRoutineSpans = 16;
constexpr size_t kMostKeptSpans = kRoutineSpans + 512;
constexpr size_t kSpansBeforeFailure = 4;

// All zero is a slot that is unused.
struct SpanSlot {
  Span span;
  std::array<char, Span::kNameSize> name;
  Span* record;
  SpanSlot* next_unused;
  bool is_kept;

  [[nodiscard]] bool is_open() const { return span.begin != 0 && span.end == 0; }
};

using SpanSlots = std::array<SpanSlot, kRoutineSpans + kMostKeptSpans>;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  SpanSlots* slots = nullptr;
  size_t count = 0;
  size_t kept = 0;
  size_t next_reused = 0;
  SpanSlot* unused = nullptr;
  std::array<SpanSlot*, kSpansBeforeFailure> last_ended{};
  std::atomic<bool> keeps_current = false;
  std::atomic<bool> keeps_all = false;
} spans;

std::span<SpanSlot> span_slots() {
  return spans.slots != nullptr ? std::span(*spans.slots).first(spans.count) : std::span<SpanSlot>();
}

// A launch takes a rough stamp, but never one before this.
format::Time span_stamp() {
  const format::Time time = std::max(now(), latest_activity() + 1);
  format::Time known = latest_stamps.of_clock;
  while (known < time && !latest_stamps.of_clock.compare_exchange_weak(known, time)) {
  }
  return time;
}

void keep_span(SpanSlot* slot) {
  if (slot == nullptr || slot->span.begin == 0 || slot->is_kept || spans.kept == kMostKeptSpans) return;
  slot->is_kept = true;
  ++spans.kept;
}

// No span has begun or ended since these were asked for, so the same ones are still open.
void keep_wanted_spans() {
  const bool keeps_all = spans.keeps_all.exchange(false);
  if (!spans.keeps_current.exchange(false) && !keeps_all) return;
  for (SpanSlot& slot : span_slots()) {
    if (keeps_all || slot.is_open()) keep_span(&slot);
  }
  std::ranges::for_each(spans.last_ended, keep_span);
}

SpanSlot* take_span_slot() {
  if (SpanSlot* slot = spans.unused) {
    spans.unused = slot->next_unused;
    return slot;
  }
  if (spans.slots == nullptr) spans.slots = static_cast<SpanSlots*>(map_pages(sizeof(SpanSlots)));
  if (spans.slots == nullptr) return nullptr;
  // Stacks and binaries need most of the log.
  const bool reuses = spans.count >= spans.kept + (fullness(Pool::log) < 50 ? kRoutineSpans : kFewestRoutineSpans);
  for (size_t tried = 0; reuses && tried < spans.count; ++tried) {
    SpanSlot& slot = (*spans.slots)[spans.next_reused++ % spans.count];
    if (!slot.is_open() && !slot.is_kept) return &slot;
  }
  return spans.count < spans.slots->size() ? &(*spans.slots)[spans.count++] : nullptr;
}

// A kill may come between any two stores, and must not leave one span's times with another's name.
void record_span(SpanSlot& slot) {
  if (!session_is_open()) return;
  if (slot.record == nullptr) {
    const auto name = [&](Items& items) { items.add(format::kProgramText, {slot.name.data(), slot.name.size()}); };
    slot.record = try_append(Pool::log, slot.span, name);
    return;
  }
  shared(slot.record->begin).store(0);
  arch::order_stores();  // The span is seen to be void before it changes.
  copy_bytes(const_cast<char*>(item_of(*slot.record, format::kProgramText).data()), slot.name.data(), slot.name.size());
  slot.record->end = 0;
  slot.record->thread = slot.span.thread;
  shared(slot.record->begin).store(slot.span.begin);
}

// With the low bits of its time, a token does not fit a later span in the slot, or a forked child's.
uint64_t token_of(const SpanSlot& slot) { return slot.span.begin << 16 | (&slot - spans.slots->data() + 1); }

}  // namespace

uint64_t begin_span(std::string_view name) {
  const Lock lock(spans.mutex);
  keep_wanted_spans();
  SpanSlot* slot = take_span_slot();
  if (slot == nullptr) return 0;
  slot->span = {.begin = span_stamp(), .thread = static_cast<uint32_t>(syscall(SYS_gettid))};
  slot->name.fill(' ');
  copy_bytes(slot->name.data(), name.data(), std::min(name.size(), slot->name.size()));
  record_span(*slot);
  return token_of(*slot);
}

void end_span(uint64_t token) {
  const Lock lock(spans.mutex);
  const size_t index = (token & 0xffff) - 1;
  if (index >= spans.count) return;
  SpanSlot& slot = (*spans.slots)[index];
  if (!slot.is_open() || token_of(slot) != token) return;
  keep_wanted_spans();
  if (slot.is_kept || latest_activity() > slot.span.begin) {
    slot.span.end = span_stamp();
    if (slot.record != nullptr) shared(slot.record->end).store(slot.span.end);
    std::shift_right(spans.last_ended.begin(), spans.last_ended.end(), 1);
    spans.last_ended.front() = &slot;
    return;
  }
  // Requests that never reach the GPU must not push out those that did.
  slot.span = {};
  if (slot.record != nullptr) shared(slot.record->begin).store(0);
  slot.next_unused = spans.unused;
  spans.unused = &slot;
}

void record_open_spans() {
  const Lock lock(spans.mutex);
  for (SpanSlot& slot : span_slots()) {
    if (slot.is_open() && slot.record == nullptr) record_span(slot);
  }
}

void keep_current_spans() { spans.keeps_current = true; }
void keep_all_spans() { spans.keeps_all = true; }

format::Time latest_activity() {
  format::Time latest = 0;
  for (const Thread* thread = all_threads(); thread != nullptr; thread = thread->next) {
    latest = std::max(latest, __atomic_load_n(&thread->last_time, __ATOMIC_RELAXED));
  }
  return latest;
}

}  // namespace cudatrace::shim
