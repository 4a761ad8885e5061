#include "analyzer/model/process/objects.h"

#include <limits>
#include <tuple>

namespace cudatrace {
namespace {

auto handle_order(const Object* object) { return std::tuple(object->kind, object->handle, object->created.time); }
Time creation_time(const Object* object) { return object->created.time; }

// The keys are copied out first: following the pointers in each comparison takes several times as long.
template <class Key>
void sort_objects(std::vector<const Object*>& objects, Key key_of) {
  std::vector<std::pair<decltype(key_of(nullptr)), const Object*>> keyed;
  keyed.reserve(objects.size());
  for (const Object* object : objects) keyed.emplace_back(key_of(object), object);
  std::ranges::sort(keyed);
  std::ranges::transform(keyed, objects.begin(), [](const auto& entry) { return entry.second; });
}

uint64_t last_address(const Object& object) {
  const uint64_t room = std::numeric_limits<uint64_t>::max() - object.handle;
  return object.handle + std::min(room, std::max<uint64_t>(object.size, 1) - 1);
}

}  // namespace

bool is_addressable(ObjectKind kind) {
  using enum ObjectKind;
  return kind == device_memory || kind == managed_memory || kind == pool_memory || kind == pinned_memory ||
         kind == registered_memory || kind == mapping || kind == global_variable || kind == imported_memory;
}

Objects::Objects(const std::vector<Object>& objects) {
  for (const Object& object : objects) {
    by_handle_.push_back(&object);
    if (is_addressable(object.kind) || object.kind == ObjectKind::reservation) by_address_.push_back(&object);
  }
  sort_objects(by_handle_, handle_order);
  sort_objects(by_address_, [](const Object* object) { return object->handle; });
  for (const Object* object : by_address_) {
    reach_.push_back(std::max(reach_.empty() ? 0 : reach_.back(), last_address(*object)));
  }
}

const Object* Objects::latest(ObjectKind kind, uint64_t handle, Time time) const {
  const auto after = std::ranges::upper_bound(by_handle_, std::tuple(kind, handle, time), {}, handle_order);
  if (after == by_handle_.begin()) return nullptr;
  const Object* object = *std::prev(after);
  return object->kind == kind && object->handle == handle ? object : nullptr;
}

const Object* Objects::alive(ObjectKind kind, uint64_t handle, Time time) const {
  const Object* object = latest(kind, handle, time);
  return object != nullptr && is_alive(*object, time) ? object : nullptr;
}

std::vector<const Object*> Objects::history_at(uint64_t address, Time time) const {
  std::vector<const Object*> history;
  auto index =
      static_cast<size_t>(std::ranges::upper_bound(by_address_, address, {}, &Object::handle) - by_address_.begin());
  while (index > 0 && reach_[--index] >= address) {
    const Object* object = by_address_[index];
    if (covers(*object, address) && object->created.time <= time) history.push_back(object);
  }
  std::ranges::sort(history, std::greater(), creation_time);
  return history;
}

const Object* Objects::memory_at(uint64_t address, Time time) const {
  for (const Object* object : history_at(address, time)) {
    if (is_addressable(object->kind) && is_alive(*object, time)) return object;
  }
  return nullptr;
}

const Object* Objects::freed_memory_at(uint64_t address, Time time) const {
  for (const Object* object : history_at(address, time)) {
    if (is_addressable(object->kind) && !is_alive(*object, time)) return object;
  }
  return nullptr;
}

std::vector<const Object*> Objects::of_kind(ObjectKind kind) const {
  const auto range = std::ranges::equal_range(by_handle_, kind, {}, &Object::kind);
  std::vector<const Object*> found(range.begin(), range.end());
  sort_objects(found, creation_time);
  return found;
}

std::vector<const Object*> Objects::alive_of_kind(ObjectKind kind, Time time) const {
  std::vector<const Object*> found = of_kind(kind);
  std::erase_if(found, [&](const Object* object) { return !is_alive(*object, time); });
  return found;
}

}  // namespace cudatrace
