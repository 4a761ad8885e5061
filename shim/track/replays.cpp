#include "shim/track/replays.h"

#include "shim/base/table.h"
#include "shim/core/driver.h"
#include "shim/track/channels.h"
#include "shim/track/streams.h"

namespace cudatrace::shim {
namespace {

using format::ObjectKind;

// They are never freed, since another thread may be launching them.
constexpr size_t kMostCapturedOperations = 1 << 16;

struct CapturedOperation {
  Communicator* communicator = nullptr;
  format::Operation operation;
  CapturedOperation* next = nullptr;
};

struct CapturedList {
  CapturedOperation* first = nullptr;
  CapturedOperation* last = nullptr;
};

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<CapturedList, 1 << 18> by_holder;
  std::atomic<size_t> captured = 0;
} replays;

uint64_t holder(ObjectKind kind, uint64_t handle) { return mix(static_cast<uint64_t>(kind), handle); }

// A thread holds a capture's operations while it ends that capture.
uint64_t holder(const Thread& thread) { return mix(0, address(&thread)); }

// The driver uses handles again, so each new one takes over a replay or drops what its address held before.
void hand_on(uint64_t from, uint64_t to) {
  CapturedList* replay = replays.by_holder.find(from);
  if (replay == replays.by_holder.find(to)) return;
  const Lock lock(replays.mutex);
  if (replays.by_holder.put(to, replay) || replay == nullptr) return;
  for (const CapturedOperation* it = replay->first; it != nullptr; it = it->next) mark_miscounted(*it->communicator);
}

void issue_replay(const Call& launch) {
  const CapturedList* replay = replays.by_holder.find(holder(ObjectKind::graph_exec, launch[Role::graph_exec]));
  for (const CapturedOperation* it = replay != nullptr ? replay->first : nullptr; it != nullptr; it = it->next) {
    format::Operation operation = it->operation;
    operation.time = launch.record.start;
    operation.stack = launch.record.stack;
    operation.is_replayed = 1;
    issue(*it->communicator, operation);
  }
}

}  // namespace

uint64_t capture_of(uint64_t stream) {
  constexpr uint64_t kLegacyStream = 1;
  int status = 0;
  uint64_t id = 0;
  if (!is_any_capture_open() || stream <= kLegacyStream) return 0;
  return driver.cuStreamGetCaptureInfo(stream, &status, &id) == 0 && status != 0 ? holder(ObjectKind::capture, id) : 0;
}

void add_to_capture(uint64_t capture, Communicator& communicator, const format::Operation& operation) {
  const Lock lock(replays.mutex);
  CapturedOperation* added = replays.captured < kMostCapturedOperations ? make<CapturedOperation>() : nullptr;
  CapturedList* replay = replays.by_holder.find(capture);
  if (replay == nullptr && added != nullptr) replay = make<CapturedList>();
  if (added == nullptr || replay == nullptr || !replays.by_holder.put(capture, replay)) {
    return mark_miscounted(communicator);
  }
  ++replays.captured;
  *added = {&communicator, operation};
  (replay->last != nullptr ? replay->last->next : replay->first) = added;
  replay->last = added;
}

void prepare_replays(const Call& call) {
  constexpr uint64_t kPerThreadHandle = 2;
  if (call.info.action != Action::end_capture || replays.captured == 0) return;
  const uint64_t stream = call.argument(Role::stream);
  hand_on(capture_of(stream == 0 && (call.info.flags & kPerThreadStream) != 0 ? kPerThreadHandle : stream),
          holder(call.thread));
}

void track_replays(const Call& call) {
  if (replays.captured.load(std::memory_order_relaxed) == 0 || call.record.result != 0) return;
  const bool creates = call.info.action == Action::create;
  if (call.info.action == Action::launch_graph) {
    issue_replay(call);
  } else if (call.info.action == Action::end_capture) {
    hand_on(holder(call.thread), holder(ObjectKind::graph, call[Role::handle]));
  } else if (creates && call.info.kind == ObjectKind::graph) {
    hand_on(holder(ObjectKind::graph, call[Role::child_graph]), holder(ObjectKind::graph, call[Role::handle]));
  } else if (creates && call.info.kind == ObjectKind::graph_exec) {
    hand_on(holder(ObjectKind::graph, call[Role::parent]), holder(ObjectKind::graph_exec, call[Role::handle]));
  }
}

}  // namespace cudatrace::shim
