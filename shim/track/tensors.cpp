#include "shim/track/tensors.h"

#include <bit>
#include <utility>

#include "shim/base/brief_lock.h"
#include "shim/base/table.h"
#include "shim/core/binaries.h"
#include "shim/core/python.h"
#include "shim/format/tensor_history.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

using format::Tensor;
using format::TensorCensus;
using format::TensorPool;

constexpr size_t kMostLiveTensors = 1 << 16;
// The last of the room is kept from small tensors, which explain the least.
constexpr uint64_t kSmallTensor = MiB;
constexpr size_t kMostSmallTensors = kMostLiveTensors / 8 * 7;
// This covers the launches that the driver can have queued when one of them faults.
constexpr size_t kFreedTensorsKept = 4096;
constexpr size_t kMostStacks = 1 << 18;

union TensorSlot {
  Tensor tensor;
  TensorSlot* next_vacant;
};

enum class InPass : uint8_t { unknown, no, yes };

// Its pages are touched only as they are needed.
struct TensorStore {
  std::array<Tensor, kFreedTensorsKept> freed;
  std::array<TensorSlot, kMostLiveTensors> slots;
  std::array<InPass, kMostStacks> stacks;              // by ID
  std::array<TensorCensus::Row, kMostStacks> tallies;  // likewise, and empty between censuses
};

struct FollowedPool {
  std::atomic<TensorPool*> record = nullptr;
  TensorPool::Period* period = nullptr;
  format::Time period_end = 0;
  uint32_t passes = 0;
  bool is_in_pass = false;
  uint64_t next_census = 0;  // These two are serial numbers of tensors.
  uint64_t last_census = 0;
  format::TensorHistory* history = nullptr;
  size_t censuses = 0;
};

CUDATRACE_PER_PROCESS struct {
  BriefMutex mutex;
  Table<TensorSlot, 4 * kMostLiveTensors> live;
  TensorStore* store = nullptr;
  TensorSlot* vacant = nullptr;
  size_t live_count = 0;
  uint64_t freed_count = 0;
  uint64_t made_count = 0;
  std::array<FollowedPool, 128> pools;  // PyTorch numbers devices with a signed byte
  format::TensorList* list = nullptr;
  uint64_t list_room = 0;
  uint64_t room_of_all_lists = 0;
} tensors;

[[gnu::cold, gnu::noinline]] void start_tensor_pool(const PoolTotals& totals) {
  refresh_binaries();
  const Binary* binary = binary_at(totals.library);
  const BriefLock lock(tensors.mutex);
  if (tensors.store == nullptr) tensors.store = static_cast<TensorStore*>(map_pages(sizeof(TensorStore)));
  if (tensors.store == nullptr || binary == nullptr || tensors.pools[totals.device].record != nullptr) return;
  tensors.pools[totals.device].record =
      append(TensorPool{.device = totals.device, .binary = binary->id(), .period_length = kMillisecond});
}

// A full list joins its periods in pairs, and then fills half as fast.
[[gnu::cold, gnu::noinline]] void start_period(FollowedPool& followed, format::Time time) {
  TensorPool& pool = *followed.record;
  if (pool.period_count == pool.periods.size()) {
    pool.period_count /= 2;
    pool.period_length = (time - pool.periods[0].start) / pool.period_count;
    for (size_t i = 0; i < pool.period_count; ++i) {
      const TensorPool::Period first = pool.periods[2 * i];
      const TensorPool::Period second = pool.periods[2 * i + 1];
      pool.periods[i] = {first.start, std::max(first.most_allocated, second.most_allocated),
                         std::max(first.most_reserved, second.most_reserved)};
    }
  }
  followed.period = &pool.periods[pool.period_count++];
  *followed.period = {time, pool.allocated, pool.reserved};
  followed.period_end = time + pool.period_length;
}

// Runs `stamp` and then `change` under the lock, if the pool can be followed.
template <class Stamp, class Change>
void update_pool(Stamp stamp, const PoolTotals& totals, Change change) {
  FollowedPool& pool = tensors.pools[totals.device];
  if (pool.record == nullptr) start_tensor_pool(totals);
  TensorPool* record = pool.record;
  if (record == nullptr) return;
  const BriefLock lock(tensors.mutex);
  const format::Time time = stamp();
  record->allocated = totals.allocated;
  record->reserved = totals.reserved;
  if (time >= pool.period_end) start_period(pool, time);
  change(pool, time);
}

[[gnu::cold, gnu::noinline]] bool is_under_forward() {
  SavedPythonFrames frames;
  save_python_frames(frames);
  for (auto rest = frames.view(); !rest.empty(); rest = rest.subspan(2)) {
    if (item_of(*pointer<const format::PythonCode>(rest[0]), ItemType::name) == "forward") return true;
  }
  return false;
}

// `stack` is this thread's own.
bool is_in_forward_pass(format::Id stack) {
  if (stack == 0 || stack >= tensors.store->stacks.size()) return false;
  InPass& known = tensors.store->stacks[stack];
  if (known == InPass::unknown) known = is_under_forward() ? InPass::yes : InPass::no;
  return known == InPass::yes;
}

// Null when there is no room. The address already has a slot only if the end of an earlier tensor went unseen.
TensorSlot* slot_for(uint64_t address, uint64_t size) {
  if (TensorSlot* known = tensors.live.find(address)) return known;
  if (tensors.live_count >= (size < kSmallTensor ? kMostSmallTensors : kMostLiveTensors)) return nullptr;
  TensorSlot* slot = tensors.vacant != nullptr ? tensors.vacant : &tensors.store->slots[tensors.live_count];
  if (!tensors.live.put(address, slot)) return nullptr;
  if (slot == tensors.vacant) tensors.vacant = slot->next_vacant;
  ++tensors.live_count;
  return slot;
}

void list_if_large(TensorCensus& census, const TensorCensus::Row& row) {
  if (row.bytes <= census.stacks.back().bytes) return;
  size_t at = census.stacks.size() - 1;
  for (; at > 0 && census.stacks[at - 1].bytes < row.bytes; --at) census.stacks[at] = census.stacks[at - 1];
  census.stacks[at] = row;
}

// Censuses grow ever rarer, so a run of a billion tensors has some five hundred.
[[gnu::cold, gnu::noinline]] void take_census(FollowedPool& pool, format::Time time) {
  constexpr uint64_t kShortestInterval = 8;
  constexpr uint64_t kSmallestPool = 16 * MiB;
  const TensorPool& totals = *pool.record;
  const uint64_t previous = std::exchange(pool.last_census, tensors.made_count);
  pool.next_census = tensors.made_count + std::max(kShortestInterval, tensors.made_count / 32);
  if (pool.history == nullptr && totals.allocated >= kSmallestPool) {
    pool.history = try_append(Pool::objects, format::TensorHistory{.device = totals.device});
  }
  if (pool.history == nullptr) return;
  TensorCensus& census = pool.history->censuses[pool.censuses++ % pool.history->censuses.size()];
  shared(census.serial).store(0);
  arch::order_stores();  // The census is seen to be void before it changes.
  census = {.time = time, .bytes = totals.allocated, .passes = pool.passes};
  const auto tally_of = [](const Tensor& tensor) -> auto& {
    return tensors.store->tallies[tensor.stack < kMostStacks ? tensor.stack : 0];
  };
  tensors.live.for_each([&](const TensorSlot& slot) {
    const Tensor& tensor = slot.tensor;
    if (tensor.device != totals.device) return;
    if (tensor.serial > previous) {
      census.bytes -= std::min(census.bytes, tensor.size);
    } else {
      TensorCensus::Row& tally = tally_of(tensor);
      tally = {tensor.stack < kMostStacks ? tensor.stack : 0, tally.count + 1, tally.bytes + tensor.size};
    }
  });
  tensors.live.for_each(
      [&](const TensorSlot& slot) { list_if_large(census, std::exchange(tally_of(slot.tensor), {})); });
  shared(census.serial).store(tensors.made_count, std::memory_order_release);
}

// The list to write, which may have less room than was asked for. Earlier lists are kept while they take little of the
// trace, but the several failures of one shortage share a list.
format::TensorList* list_with_room(uint64_t count, format::Time time) {
  const uint64_t longest = settings().size_limit / 16 / sizeof(Tensor);
  const bool keeps_earlier = tensors.room_of_all_lists < longest / 4;
  const bool fits = std::min(count, longest) <= tensors.list_room;
  if (fits && (!keeps_earlier || time < tensors.list->time + 100 * kMillisecond)) return tensors.list;
  const uint64_t room = std::min(keeps_earlier ? count : std::bit_ceil(count), longest);
  format::TensorList* list = try_append(Pool::objects, format::TensorList{},
                                        [&](Items& items) { items.reserve(ItemType::words, room * sizeof(Tensor)); });
  if (list == nullptr) return tensors.list;
  tensors.room_of_all_lists += room;
  tensors.list_room = room;
  return tensors.list = list;
}

// Where room is short the large tensors come first, and the freed ones last.
void fill_list(format::TensorList& list, format::Time time) {
  auto* out = pointer<Tensor>(address(item_of(list, ItemType::words).data()));
  uint64_t count = 0;
  uint64_t unlisted = 0;
  for (const FollowedPool& pool : tensors.pools) {
    if (const TensorPool* record = pool.record) unlisted += record->allocated;
  }
  for (const bool small : {false, true}) {
    tensors.live.for_each([&](const TensorSlot& slot) {
      if ((slot.tensor.size < kSmallTensor) != small || count == tensors.list_room) return;
      out[count++] = slot.tensor;
      unlisted -= std::min(unlisted, slot.tensor.size);
    });
  }
  const uint64_t freed = std::min({tensors.freed_count, uint64_t{kFreedTensorsKept}, tensors.list_room - count});
  list.whole_since = time;
  for (uint64_t age = 1; age <= freed; ++age) {
    out[count] = tensors.store->freed[(tensors.freed_count - age) % kFreedTensorsKept];
    list.whole_since = out[count++].freed;
  }
  if (freed == tensors.freed_count) list.whole_since = 0;
  list.count = count;
  list.unlisted_bytes = unlisted;
}

}  // namespace

void add_tensor(Thread& thread, uint64_t address, uint64_t size, format::Id stack, const PoolTotals& totals) {
  const auto stamp = [&] { return thread.tensor_stamp(); };
  update_pool(stamp, totals, [&](FollowedPool& pool, format::Time time) {
    pool.period->most_allocated = std::max(pool.period->most_allocated, totals.allocated);
    pool.period->most_reserved = std::max(pool.period->most_reserved, totals.reserved);
    const bool is_in_pass = is_in_forward_pass(stack);
    pool.passes += is_in_pass && !pool.is_in_pass ? 1 : 0;
    pool.is_in_pass = is_in_pass;
    const uint64_t serial = ++tensors.made_count;
    TensorSlot* slot = slot_for(address, size);
    if (slot != nullptr) {
      slot->tensor = {.address = address,
                      .size = size,
                      .serial = serial,
                      .made = time,
                      .stack = stack,
                      .device = totals.device,
                      .pass = pool.passes};
    }
    if (serial >= pool.next_census) take_census(pool, time);
  });
}

void end_tensor(Thread& thread, uint64_t address, const PoolTotals& totals) {
  const auto stamp = [&] { return thread.tensor_stamp(); };
  update_pool(stamp, totals, [&](FollowedPool& /*pool*/, format::Time time) {
    TensorSlot* slot = tensors.live.erase(address);
    if (slot == nullptr) return;
    // GCC copies a whole Tensor here with a string instruction, which is slow for so few bytes.
    const Tensor& live = slot->tensor;
    tensors.store->freed[tensors.freed_count++ % kFreedTensorsKept] = {
        address, live.size, live.serial, live.made, time, live.stack, live.device, thread.id, live.pass};
    // The next entry has left the cache since its last turn, and the next locked instruction would wait for a store to
    // it.
    __builtin_prefetch(&tensors.store->freed[(tensors.freed_count + 1) % kFreedTensorsKept], 1);
    slot->next_vacant = tensors.vacant;
    tensors.vacant = slot;
    --tensors.live_count;
  });
}

void note_pool_totals(format::Time time, const PoolTotals& totals) {
  update_pool([&] { return time; }, totals, [](FollowedPool& /*pool*/, format::Time /*time*/) {});
}

const TensorPool* tensor_pool_of(int32_t device) {
  return static_cast<size_t>(device) < tensors.pools.size() ? tensors.pools[device].record.load() : nullptr;
}

void record_tensors(format::Time time) {
  const BriefLock lock(tensors.mutex);
  const uint64_t count = std::min<uint64_t>(tensors.freed_count, kFreedTensorsKept) + tensors.live_count;
  if (count == 0) return;
  format::TensorList* list = list_with_room(count, time);
  if (list == nullptr) return count_dropped(format::Dropped::records);
  shared(list->time).store(0);
  arch::order_stores();  // The list is seen to be void before it changes.
  fill_list(*list, time);
  shared(list->time).store(time, std::memory_order_release);
}

}  // namespace cudatrace::shim
