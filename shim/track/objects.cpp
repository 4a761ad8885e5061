#include "shim/track/objects.h"

#include "shim/base/brief_lock.h"
#include "shim/base/table.h"
#include "shim/core/driver.h"
#include "shim/track/allocations.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

struct Slot {
  format::Object* object;
  format::AllocationSite* site;
  Slot* next;           // in its queue, once ended
  uint32_t references;  // of physical memory: its handles and mappings
  bool kept;
};

// Ended objects wait here to be reused, in separate queues so that a churn of events cannot push out the frees.
struct EndedQueue {
  Slot* oldest = nullptr;
  Slot* newest = nullptr;
  size_t count = 0;

  void push(Slot& slot) {
    slot.next = nullptr;
    (newest != nullptr ? newest->next : oldest) = &slot;
    newest = &slot;
    ++count;
  }

  Slot& pop() {
    Slot& slot = *oldest;
    oldest = slot.next;
    if (oldest == nullptr) newest = nullptr;
    --count;
    return slot;
  }
};

constexpr size_t kEndedPerQueue = 4096;
constexpr size_t kMostKept = 4096;

CUDATRACE_PER_PROCESS struct {
  BriefMutex mutex = 0;
  Table<Slot, 1 << 18> live;
  std::array<EndedQueue, 3> ended;
  size_t kept = 0;
  std::array<std::atomic<uint64_t>, 64> primary_contexts{};
} objects;

bool has_addresses(ObjectKind kind) {
  return is_memory(kind) && kind != ObjectKind::physical_memory && kind != ObjectKind::array;
}

EndedQueue& queue_of(ObjectKind kind) {
  if (is_memory(kind)) return objects.ended[0];
  return objects.ended[kind == ObjectKind::stream || kind == ObjectKind::event ? 1 : 2];
}

// cuMemFree ends several kinds of memory, so those share their keys.
uint64_t key_of(ObjectKind kind, uint64_t handle, uint32_t thread) {
  constexpr uint64_t kPerThreadStream = 2;
  if (kind == ObjectKind::capture && handle == kPerThreadStream) handle += uint64_t{thread} << 8;
  const bool freed_alike = kind == ObjectKind::managed_memory || kind == ObjectKind::pool_memory ||
                           kind == ObjectKind::pinned_memory || kind == ObjectKind::imported_memory;
  return handle ^ uint64_t { static_cast<uint32_t>(freed_alike ? ObjectKind::device_memory : kind) } << 58;
}

uint64_t key_of(const format::Object& object) { return key_of(object.kind, object.handle, object.created.thread); }

// Physical memory, pool memory and their mappings belong to the device, and graphs and libraries to the process.
bool dies_with_context(ObjectKind kind) {
  constexpr std::array kSurvivors = {ObjectKind::library,     ObjectKind::graph,   ObjectKind::pool_memory,
                                     ObjectKind::reservation, ObjectKind::mapping, ObjectKind::physical_memory};
  return std::ranges::count(kSurvivors, kind) == 0;
}

void release(uint64_t physical_handle, const format::Moment& moment);

void end_slot(Slot& slot, const format::Moment& moment) {
  format::Object& object = *slot.object;
  object.ended = moment;
  objects.live.erase(key_of(object));
  if (slot.site != nullptr) count_free(*slot.site, object.size, moment.time);
  queue_of(object.kind).push(slot);
  if (object.kind == ObjectKind::mapping) release(object.parent, moment);
}

void release(uint64_t physical_handle, const format::Moment& moment) {
  Slot* slot = objects.live.find(key_of(ObjectKind::physical_memory, physical_handle, 0));
  if (slot != nullptr && --slot->references == 0) end_slot(*slot, moment);
}

Slot* reuse_ended(EndedQueue& queue, size_t leaving) {
  while (queue.count > leaving) {
    Slot& slot = queue.pop();
    if (slot.kept) continue;
    count_dropped(format::Dropped::ended_objects);
    // The next in turn ended long ago, and a store to it would hold up the lock that follows.
    if (const Slot* next = queue.oldest) {
      __builtin_prefetch(next->next, 1);
      for (size_t at = 0; at < sizeof(format::Object) + 64; at += 64) {
        __builtin_prefetch(pointer<char>(address(next->object) - sizeof(format::RecordHeader) + at), 1);
      }
    }
    return &slot;
  }
  return nullptr;
}

void keep(Slot& slot) {
  if (slot.kept || objects.kept == kMostKept) return;
  slot.kept = true;
  ++objects.kept;
}

// The last of the room is kept from small allocations, which explain the least.
Slot* take_slot(const format::Object& object) {
  EndedQueue& queue = queue_of(object.kind);
  if (Slot* slot = reuse_ended(queue, kEndedPerQueue)) return slot;
  const bool is_small = &queue != &objects.ended[2] && object.size < MiB;
  if (fullness(Pool::objects) < (is_small ? 80U : 100U)) {
    format::Object* record = try_append(Pool::objects, format::Object{});
    if (Slot* slot = record != nullptr ? make<Slot>() : nullptr) return &(*slot = {.object = record});
  }
  return reuse_ended(queue, 16);
}

// A reader, or a kill, must find either the old object or the new one.
void store(format::Object& to, const format::Object& from) {
  auto& header = *(reinterpret_cast<format::RecordHeader*>(&to) - 1);
  shared(header.type).store(format::RecordType::none);
  arch::order_stores();  // The slot is seen to be empty before it changes.
  to = from;
  shared(header.type).store(format::RecordType::object, std::memory_order_release);
}

void set_array_shape(format::Object& array, const Call& call) {
  // The columns are the handle, Width, Height, perhaps Depth, then Format and NumChannels.
  const bool has_depth = call.info.column_count > 5;
  const uint64_t element = format::element_bytes(call.words[has_depth ? 4 : 3], call.words[has_depth ? 5 : 4]);
  array.parent = call.words[1] * element;
  array.flags = std::max<uint64_t>(call.words[2], 1);
  array.size =
      std::max(array.parent, call.words[1]) * array.flags * std::max<uint64_t>(has_depth ? call.words[3] : 1, 1);
}

}  // namespace

int device_of_current_context(const Call& call) {
  const uint64_t handle = call.record.context;
  if (handle == 0) return -1;
  if (const auto known = find_object(ObjectKind::context, handle)) return known->device;
  int device = -1;
  if (driver.cuCtxGetDevice(&device) != kSuccess) return -1;
  // A failed call proves nothing: it may have used a context that has been reset.
  if (!call.failed()) {
    add_object({.kind = ObjectKind::context,
                .device = device,
                .handle = handle,
                .context = handle,
                .parent = primary_context_of(device) == handle ? 1U : 0U,
                .created = {.time = call.record.start, .thread = call.record.thread}});
  }
  return device;
}

std::atomic<uint64_t>& primary_context_of(uint64_t device) {
  return objects.primary_contexts[device % objects.primary_contexts.size()];
}

format::Object new_object(const Call& call, ObjectKind kind, uint64_t handle) {
  return {.kind = kind,
          .device = call.has(Role::device) ? static_cast<int32_t>(call[Role::device]) : device_of_current_context(call),
          .handle = handle,
          .size = call[Role::size],
          .context = call.record.context,
          .flags = call[Role::flags],
          .parent = call[Role::parent],
          .created = call.moment(call.record.end)};
}

void add_object(const format::Object& object) {
  const BriefLock lock(objects.mutex);
  if (Slot* earlier = objects.live.find(key_of(object))) {
    if (object.kind == ObjectKind::global_variable && earlier->object->size == object.size) return;
    // Its end went unseen, or another thread has yet to report it.
    end_slot(*earlier, {.time = object.created.time - 1});
  }
  if (object.kind == ObjectKind::mapping) {
    if (Slot* physical = objects.live.find(key_of(ObjectKind::physical_memory, object.parent, 0)))
      ++physical->references;
  }
  Slot* slot = take_slot(object);
  const bool tracked = slot != nullptr && objects.live.put(key_of(object), slot);
  format::AllocationSite* site = count_allocation(object, tracked);
  if (!tracked) {
    if (slot != nullptr) queue_of(object.kind).push(*slot);
    return count_dropped(format::Dropped::live_objects);
  }
  *slot = {.object = slot->object, .site = site, .references = 1};
  store(*slot->object, object);
}

void create_object(const Call& call) {
  constexpr uint64_t kOnDevice = 1;  // CU_MEM_LOCATION_TYPE_DEVICE
  format::Object object = new_object(call, call.info.kind, call[Role::handle]);
  if (object.handle == 0) return;
  if (object.kind == ObjectKind::device_memory && call.has(Role::parent)) object.size *= object.parent;
  if (object.kind == ObjectKind::array) set_array_shape(object, call);
  if (object.kind == ObjectKind::physical_memory && object.flags != kOnDevice) object.device = -1;
  add_object(object);
}

void destroy_object(const Call& call) {
  const format::Moment moment = call.moment(call.record.start);
  const uint64_t first = call[Role::handle];
  const BriefLock lock(objects.mutex);
  if (call.info.kind == ObjectKind::physical_memory) return release(first, moment);
  // One cuMemUnmap may cover several mappings.
  uint64_t handle = first;
  do {
    Slot* slot = objects.live.find(key_of(call.info.kind, handle, moment.thread));
    // A younger object is another thread's, which has already been given the same address.
    if (slot == nullptr || slot->object->created.time > moment.time) return;
    handle += std::max<uint64_t>(slot->object->size, 1);
    end_slot(*slot, moment);
  } while (handle - first < call[Role::size]);
}

std::optional<format::Object> find_object(ObjectKind kind, uint64_t handle, uint32_t thread) {
  const BriefLock lock(objects.mutex);
  const Slot* slot = objects.live.find(key_of(kind, handle, thread));
  return slot != nullptr ? std::optional(*slot->object) : std::nullopt;
}

void end_object(ObjectKind kind, uint64_t handle, const format::Moment& moment) {
  const BriefLock lock(objects.mutex);
  if (Slot* slot = objects.live.find(key_of(kind, handle, moment.thread))) end_slot(*slot, moment);
}

void note_object_use(ObjectKind kind, uint64_t handle, const format::Moment& moment, uint64_t parent) {
  const BriefLock lock(objects.mutex);
  if (Slot* slot = objects.live.find(key_of(kind, handle, moment.thread))) {
    slot->object->used = moment;
    slot->object->parent = parent;
  }
}

void retain_physical_memory(uint64_t handle) {
  const BriefLock lock(objects.mutex);
  if (Slot* slot = objects.live.find(key_of(ObjectKind::physical_memory, handle, 0))) ++slot->references;
}

void end_context(uint64_t context, const format::Moment& moment) {
  const BriefLock lock(objects.mutex);
  Slot* doomed = nullptr;  // listed first, because ending one moves others in the table
  objects.live.for_each([&](Slot& slot) {
    if (slot.object->context != context || !dies_with_context(slot.object->kind)) return;
    slot.next = doomed;
    doomed = &slot;
  });
  while (Slot* slot = doomed) {
    doomed = slot->next;
    end_slot(*slot, moment);
  }
}

bool keep_objects_at(uint64_t value) {
  const auto names = [&](const Slot& slot) {
    const format::Object& object = *slot.object;
    return value == object.handle || (has_addresses(object.kind) && value - object.handle < object.size);
  };
  const BriefLock lock(objects.mutex);
  bool known = false;
  for (const EndedQueue& queue : objects.ended) {
    Slot* latest = nullptr;
    for (Slot* slot = queue.oldest; slot != nullptr; slot = slot->next) latest = names(*slot) ? slot : latest;
    known = known || latest != nullptr;
    if (latest != nullptr) keep(*latest);
  }
  objects.live.for_each([&](Slot& slot) {
    if (!names(slot)) return;
    known = true;
    keep(slot);
  });
  return known;
}

}  // namespace cudatrace::shim
