#include "shim/track/marks.h"

#include <utility>

#include "shim/base/table.h"
#include "shim/core/driver.h"
#include "shim/track/graph_marks.h"
#include "shim/track/launches.h"
#include "shim/track/mark_pages.h"
#include "shim/track/streams.h"

namespace cudatrace::shim {
namespace {

constexpr uint64_t kLegacyHandle = 1;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<std::atomic<uint64_t>, 1 << 18> launches_by_place;
  std::atomic<bool> places_are_full = false;
  std::atomic<uint32_t> streams_destroyed = 0;
} marks;

// The driver is asked even when no capture was seen to begin, because a mark must never enter the program's graph. The
// legacy stream cannot be captured.
bool may_be_capturing(uint64_t stream) {
  int status = 0;
  return stream != kLegacyHandle && (driver.cuStreamIsCapturing(stream, &status) != kSuccess || status != 0);
}

// The thread's lane for that stream. It also drops the lanes of contexts that have ended.
Lane* lane_for(Thread& thread, MarkPage& mark_page, uint64_t stream) {
  const uint32_t streams_destroyed = marks.streams_destroyed;
  Lane* idle = nullptr;
  for (Lane** link = &thread.lanes; *link != nullptr;) {
    Lane& lane = **link;
    if (!lane.mark_page->is_live) {
      *link = lane.next_of_thread;
      continue;
    }
    link = &lane.next_of_thread;
    if (lane.mark_page != &mark_page) continue;
    if (lane.stream == stream && lane.thread == thread.id && lane.streams_destroyed == streams_destroyed) return &lane;
    if (idle == nullptr && lane.is_idle()) idle = &lane;
  }
  if (idle == nullptr && (idle = add_lane(mark_page)) != nullptr)
    idle->next_of_thread = std::exchange(thread.lanes, idle);
  if (idle == nullptr) return nullptr;
  idle->stream = stream;
  idle->thread = thread.id;
  idle->streams_destroyed = streams_destroyed;
  idle->is_refused = !is_stream_of(stream, mark_page.context);
  return idle;
}

uint64_t count_launch(const format::Call& launch) {
  const uint64_t place = mix(mix(0, launch.stack), launch.kernel);
  std::atomic<uint64_t>* count = marks.launches_by_place.find(place);
  if (count == nullptr && !marks.places_are_full) {
    const Lock lock(marks.mutex);
    count = marks.launches_by_place.find(place);
    if (count == nullptr) count = make<std::atomic<uint64_t>>();
    marks.places_are_full = count == nullptr || !marks.launches_by_place.put(place, count);
  }
  return count != nullptr ? count->fetch_add(1, std::memory_order_relaxed) + 1 : 0;
}

[[gnu::noinline]] format::Mark place_mark(Thread& thread, const format::Call& launch, uint64_t stream) {
  const Busy busy;
  stream = std::max(stream, kLegacyHandle);
  MarkPage* mark_page = mark_page_of(launch.context);
  if (mark_page == nullptr || may_be_capturing(stream)) return {};
  const uint64_t ordinal = count_launch(launch);
  Lane* lane = lane_for(thread, *mark_page, stream);
  if (lane == nullptr || lane->is_refused) return {};
  // The number is counted before the GPU can reach it.
  const uint64_t number = ++shared(lane->record->placed);
  const auto low_half = static_cast<uint32_t>(number);
  if (driver.cuStreamWriteValue32_v2(stream, mark_page->address_on_gpu(lane->word), low_half, 0U) != kSuccess) {
    --shared(lane->record->placed);
    lane->is_refused = true;
    return {};
  }
  thread.ring.hold_next_record(kLargestLaunchRecord, *lane->word, low_half);
  watch_marks();
  return {lane->record->id, number, thread.stamp(), ordinal};
}

}  // namespace

[[gnu::noinline]] void prepare_mark() {
  if (mark_page_of(context_of_launch()) != nullptr) [[likely]]
    return;
  const Busy busy;
  open_mark_page(current_context());
}

format::Mark mark_launch(Thread& thread, const format::Call& launch, uint64_t stream) {
  if (!thread.awaits_ticket) return place_mark(thread, launch, stream);
  return {.ordinal = (launch.flags & format::Call::kCaptured) == 0 ? count_launch(launch) : 0};
}

void prepare_marks(Call& call) {
  if (starts_kernels(call) && !call.thread.awaits_ticket) prepare_mark();
  // A new stream may get the handle of one whose work is still running, and must not share its lane.
  if (call.info.action == Action::destroy && call.info.kind == ObjectKind::stream) ++marks.streams_destroyed;
  if (call.thread.syncs_launches) add_graph_marks(call);
}

void track_marks(Call& call) {
  if (starts_kernels(call) && !call.failed()) call.mark = mark_launch(call.thread, call.record, call.stream());
  if (call.is_driver() && call.info.kind == ObjectKind::context) review_mark_pages();
  if (call.thread.syncs_launches) remove_graph_marks(call);
}

}  // namespace cudatrace::shim
