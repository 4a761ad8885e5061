#include "shim/track/communicators.h"

#include "shim/base/hash.h"
#include "shim/base/table.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

constexpr size_t kUniqueIdSize = 128;
constexpr int32_t kNoColour = -1;
constexpr format::Id kMostCommunicators = 2048;
constexpr int32_t kMostLocalRanks = 256;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  Table<Communicator, 1 << 14> by_handle;
  Communicator* newest = nullptr;
  std::atomic<uint32_t> without_handle = 0;
} communicators;

// Only the hash is kept, because the ID holds an address and admits whoever knows it.
uint64_t hash_at(uint64_t start, size_t size) {
  return is_readable(start, size) ? hash_bytes({pointer<const char>(start), size}) : 0;
}

uint64_t hash_of_unique_id(const Call& call) {
  const Column& column = columns_of(call.info)[call.info.roles[static_cast<size_t>(Role::unique_id)]];
  const bool is_pointer = column.form == format::Function::kPointer || column.source == Source::copy;
  return hash_at(is_pointer ? call.argument(Role::unique_id) : address(call.registers.word(column.word)),
                 kUniqueIdSize);
}

// With NCCL_COMM_ID set, every communicator has the same ID, and the ranks tell them apart by their order.
uint64_t unused_key(uint64_t key, int32_t rank, format::Id parent) {
  const auto is_used = [&] {
    for (const Communicator* it = communicators.newest; it != nullptr; it = it->older) {
      if (it->record->key == key && it->record->rank == rank && it->record->parent == parent) return true;
    }
    return false;
  };
  while (is_used()) key = mix(key, 1);
  return key;
}

void forget_place(Communicator& communicator) {
  communicators.without_handle -= communicator.handle_place != 0 ? 1 : 0;
  communicator.handle_place = 0;
}

void add_communicator(const Call& call, format::Communicator record, uint64_t handle_place) {
  record.id = communicators.newest != nullptr ? communicators.newest->record->id + 1 : 1;
  record.begun = call.moment(call.record.start);
  Communicator* added = record.id <= kMostCommunicators ? make<Communicator>() : nullptr;
  if (added != nullptr) added->record = try_append(Pool::log, record);
  for (Communicator* it = communicators.newest; it != nullptr; it = it->older) {
    if (it->handle_place == handle_place) forget_place(*it);
  }
  if (added == nullptr || added->record == nullptr) return count_dropped(format::Dropped::records);
  added->handle_place = (record.flags & format::Communicator::kLeftOut) == 0 ? handle_place : 0;
  communicators.without_handle += added->handle_place != 0 ? 1 : 0;
  added->older = communicators.newest;
  communicators.newest = added;
}

format::Communicator split_from(Communicator& parent, const Call& call) {
  const auto colour = static_cast<int32_t>(call.argument(Role::colour));
  const uint64_t rendezvous = mix(parent.record->key, ++parent.splits);
  return {.parent = parent.record->id,
          .key = mix(rendezvous, colour),
          .rendezvous = rendezvous,
          .sort_key = static_cast<int32_t>(call.argument(Role::sort_key)),
          .flags = colour == kNoColour ? format::Communicator::kLeftOut : 0U};
}

// The ranks that are excluded make no call, and the others may list them in any order.
format::Communicator shrunk_from(const Communicator& parent, const Call& call) {
  uint64_t excluded = 0;
  int32_t rank = 0;
  for (uint64_t i = 0; i < call.argument(Role::count) && i < UINT16_MAX; ++i) {
    if (read_safely(call.argument(Role::excluded) + i * sizeof rank, rank)) excluded += mix(1, rank);
  }
  return {.parent = parent.record->id, .key = unused_key(mix(parent.record->key, excluded), -1, parent.record->id)};
}

uint64_t stored_handle(const Communicator& communicator) {
  uint64_t handle = 0;
  return communicator.handle_place != 0 && read_safely(communicator.handle_place, handle) ? handle : 0;
}

void bind_handle(Communicator& communicator, uint64_t handle) {
  communicators.by_handle.put(handle, &communicator);
  forget_place(communicator);
}

}  // namespace

void begin_communicators(const Call& call) {
  Communicator* parent = find_communicator(call.argument(Role::communicator));
  const uint64_t place = call.argument(Role::handle);
  const auto ranks = static_cast<int32_t>(call.argument(Role::ranks));
  const Lock lock(communicators.mutex);
  if (call.has(Role::unique_id)) {
    const auto rank = static_cast<int32_t>(call.argument(Role::rank));
    const uint64_t key = unused_key(mix(hash_of_unique_id(call), ranks), rank, 0);
    add_communicator(call, {.key = key, .rendezvous = key, .rank = rank, .ranks = ranks}, place);
  } else if (!call.has(Role::communicator)) {
    // This process holds every rank.
    const uint64_t key = mix(call.record.start, getpid());
    for (int32_t rank = 0; rank < std::min(ranks, kMostLocalRanks); ++rank) {
      add_communicator(call, {.key = key, .rank = rank, .ranks = ranks}, place + rank * sizeof(uint64_t));
    }
  } else if (parent != nullptr && call.has(Role::colour)) {
    add_communicator(call, split_from(*parent, call), place);
  } else if (parent != nullptr && call.has(Role::excluded)) {
    add_communicator(call, shrunk_from(*parent, call), place);
  }
}

void finish_communicators(const Call& call, bool is_in_group) {
  const Lock lock(communicators.mutex);
  for (Communicator* it = communicators.newest; it != nullptr; it = it->older) {
    if (it->record->begun.time != call.record.start || it->record->begun.thread != call.record.thread) continue;
    if (call.failed()) {
      it->record->ended = call.moment(call.record.end);
      forget_place(*it);
    } else if (const uint64_t handle = stored_handle(*it)) {
      bind_handle(*it, handle);
      if (call.record.result == 0 && !is_in_group) it->record->ready = call.record.end;
    }
  }
}

// The place may have gone out of scope, so what lies there must not displace a communicator that is known.
void collect_handles() {
  if (communicators.without_handle.load(std::memory_order_relaxed) == 0) return;
  const Lock lock(communicators.mutex);
  for (Communicator* it = communicators.newest; it != nullptr; it = it->older) {
    const uint64_t handle = stored_handle(*it);
    if (handle != 0 && communicators.by_handle.find(handle) == nullptr) bind_handle(*it, handle);
  }
}

void end_communicator(const Call& call) {
  Communicator* communicator = find_communicator(call.argument(Role::handle));
  if (communicator == nullptr) return;
  communicator->record->ended = call.moment(call.record.start);
  const Lock lock(communicators.mutex);
  communicators.by_handle.put(call.argument(Role::handle), nullptr);
}

Communicator* find_communicator(uint64_t handle) {
  if (handle == 0) return nullptr;
  if (Communicator* known = communicators.by_handle.find(handle)) return known;
  collect_handles();
  return communicators.by_handle.find(handle);
}

}  // namespace cudatrace::shim
