// Contexts, streams, events, graphs and allocations by their handles, as they stood at any time.
#pragma once

#include <vector>

#include "analyzer/trace/entries.h"
#include "analyzer/trace/function.h"

namespace cudatrace {

// An object is still alive for the very call that ends it.
inline bool is_alive(const Object& object, Time time) {
  return object.created.time <= time && (object.ended.time == 0 || object.ended.time >= time);
}

inline bool covers(const Object& object, uint64_t address) {
  return address >= object.handle && address - object.handle < std::max<uint64_t>(object.size, 1);
}

// Its handle is an address that copies and kernels can use. A reservation is not: nothing is behind it.
bool is_addressable(ObjectKind kind);

inline bool is_pinned(ObjectKind kind) {
  return kind == ObjectKind::pinned_memory || kind == ObjectKind::registered_memory;
}

// Object::parent means something else for each kind of object. These read it, and give 0 where it is unknown.
inline uint64_t pitch_of(const Object& memory) { return memory.kind == ObjectKind::device_memory ? memory.parent : 0; }
inline uint64_t row_bytes_of(const Object& array) { return array.parent; }
inline Id image_id_of(const Object& module) { return static_cast<Id>(module.parent); }
inline Time capture_time_of(const Object& graph) { return graph.parent; }
inline uint64_t graph_handle_of(const Object& executable) { return executable.parent; }

// The trace keeps every live object unless Dropped::live_objects says otherwise, but only some of the ended ones.
class Objects {
 public:
  explicit Objects(const std::vector<Object>& objects);

  // The last one with that handle made by `time`, alive or not: handles are reused.
  const Object* latest(ObjectKind kind, uint64_t handle, Time time) const;
  const Object* alive(ObjectKind kind, uint64_t handle, Time time) const;

  // In order of creation.
  std::vector<const Object*> of_kind(ObjectKind kind) const;
  std::vector<const Object*> alive_of_kind(ObjectKind kind, Time time) const;

 private:
  std::vector<const Object*> by_handle_;  // by kind, handle and time
};

}  // namespace cudatrace
