#include "analyzer/model/process/objects.h"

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

}  // namespace

bool is_addressable(ObjectKind kind) {
  using enum ObjectKind;
  return kind == device_memory || kind == managed_memory || kind == pool_memory || kind == pinned_memory ||
         kind == registered_memory || kind == mapping || kind == global_variable || kind == imported_memory;
}

Objects::Objects(const std::vector<Object>& objects) {
  for (const Object& object : objects) by_handle_.push_back(&object);
  sort_objects(by_handle_, handle_order);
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
