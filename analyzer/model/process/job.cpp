#include "analyzer/model/process/job.h"

#include "analyzer/trace/liveness.h"

namespace cudatrace {
namespace {

constexpr size_t kHoldingsKept = 64;

std::vector<Peer::Holding> largest_holdings(const Trace& trace) {
  std::vector<const Object*> memory;
  for (const Object& object : trace.objects) {
    using enum ObjectKind;
    const bool on_device = object.kind == device_memory || object.kind == pool_memory ||
                           object.kind == physical_memory || object.kind == array;
    if (on_device && trace.devices.contains(object.device)) memory.push_back(&object);
  }
  const size_t kept = std::min(memory.size(), kHoldingsKept);
  std::ranges::partial_sort(memory, memory.begin() + static_cast<std::ptrdiff_t>(kept), std::greater(), &Object::size);
  memory.resize(kept);
  std::vector<Peer::Holding> holdings;
  holdings.reserve(kept);
  for (const Object* object : memory) {
    holdings.push_back(
        {std::string(trace.devices.at(object->device).uuid), object->created.time, object->ended.time, object->size});
  }
  return holdings;
}

}  // namespace

Peer Peer::of(const Trace& trace) {
  const ProcessRecord& process = trace.process;
  return {.record = process,
          .status = trace.status,
          .host = std::string(process.host),
          .boot = std::string(process.boot),
          .run = std::string(process.run),
          .command = {process.arguments.begin(), process.arguments.end()},
          .ancestors = process.ancestors.all(),
          .last_time = trace.last_time,
          .running = seen_running(trace).has_value(),
          .holdings = largest_holdings(trace),
          .endings = EndingRecords::of(trace)};
}

// A pid may be reused, but an ancestor always started first.
bool Peer::descends_from(const Peer& other) const {
  return std::ranges::find(ancestors, other.record.pid) != ancestors.end() && shares_clock_with(other) &&
         other.record.start_ticks <= record.start_ticks && this != &other;
}

uint64_t Peer::device_bytes(std::string_view gpu_uuid, Time time) const {
  if (status.end_time != 0 && status.end_time < time) return 0;
  uint64_t bytes = 0;
  for (const Holding& holding : holdings) {
    const bool held = holding.from <= time && (holding.until == 0 || holding.until > time);
    if (held && holding.gpu_uuid == gpu_uuid) bytes += holding.bytes;
  }
  return bytes;
}

std::vector<const Peer*> Job::ancestors_of(const Peer& peer) const {
  std::vector<const Peer*> found;
  for (const Peer& other : peers) {
    if (peer.descends_from(other)) found.push_back(&other);
  }
  std::ranges::stable_sort(found, {},
                           [&](const Peer* other) { return std::ranges::find(peer.ancestors, other->record.pid); });
  return found;
}

std::vector<const Peer*> Job::descendants_of(const Peer& peer) const {
  std::vector<const Peer*> found;
  for (const Peer& other : peers) {
    if (other.descends_from(peer)) found.push_back(&other);
  }
  return found;
}

}  // namespace cudatrace
