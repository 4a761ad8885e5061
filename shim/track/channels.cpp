#include "shim/track/channels.h"

#include "shim/base/table.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

constexpr size_t kSlotsInRecord = std::tuple_size_v<decltype(format::Operations::slots)>;
// Past these shares of the log, which other records need too, no history grows and then no channel is added.
constexpr unsigned kFullForHistory = 50;
constexpr unsigned kFullForChannels = 80;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<format::Channel, 1 << 18> by_key;
} channels;

format::Channel* channel_of(const Communicator& communicator, const format::Operation& operation) {
  const int32_t peer = operation.way == format::Way::collective ? 0 : operation.partner;
  const uint64_t key = uint64_t{communicator.record->id} << 40 | uint64_t{static_cast<uint8_t>(operation.way)} << 32 |
                       static_cast<uint32_t>(peer);
  if (format::Channel* known = channels.by_key.find(key)) return known;
  if (fullness(Pool::log) >= kFullForChannels) return nullptr;
  format::Channel* added = try_append(
      Pool::log, format::Channel{.communicator = communicator.record->id, .peer = peer, .way = operation.way});
  const Lock lock(channels.mutex);
  return added != nullptr && channels.by_key.put(key, added) ? added : nullptr;
}

void grow(Communicator::History& history, format::Id communicator) {
  const size_t index = history.slots / kSlotsInRecord;
  if (index == history.records.size() || fullness(Pool::log) >= (index == 0 ? kFullForChannels : kFullForHistory))
    return;
  history.records[index] = try_append(Pool::log, format::Operations{.communicator = communicator});
  if (history.records[index] != nullptr) history.slots += kSlotsInRecord;
}

format::Operation* next_slot(Communicator::History& history, format::Id communicator) {
  if (history.next >= history.slots) grow(history, communicator);
  if (history.slots == 0) return nullptr;
  const size_t index = history.next < history.slots ? history.next : 0;
  history.next = index + 1;
  return &history.records[index / kSlotsInRecord]->slots[index % kSlotsInRecord];
}

}  // namespace

Issued issue(Communicator& communicator, const format::Operation& operation) {
  if ((communicator.record->flags & format::Communicator::kMiscounted) != 0) return {};
  const Lock lock(communicator.mutex);
  Communicator::History& history =
      operation.way == format::Way::collective ? communicator.collectives : communicator.transfers;
  const Issued issued{channel_of(communicator, operation), next_slot(history, communicator.record->id)};
  if (issued.channel == nullptr || issued.slot == nullptr) {
    mark_miscounted(communicator);
    return {};
  }
  shared(issued.slot->position).exchange(0, std::memory_order_acq_rel);
  arch::order_stores();  // The slot is seen to be void before it changes.
  *issued.slot = operation;
  shared(issued.slot->position).store(issued.channel->count + 1, std::memory_order_release);
  shared(issued.channel->count).store(issued.channel->count + 1, std::memory_order_release);
  return issued;
}

void take_back(const Issued& issued) {
  if (issued.channel == nullptr) return;
  --issued.channel->count;
  issued.slot->position = 0;
}

void mark_miscounted(Communicator& communicator) {
  shared(communicator.record->flags).fetch_or(format::Communicator::kMiscounted, std::memory_order_relaxed);
}

}  // namespace cudatrace::shim
