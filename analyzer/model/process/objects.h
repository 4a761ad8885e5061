// Contexts, streams, events, graphs and memory, as they stood at any time.
#pragma once

#include <vector>

#include "analyzer/trace/entries.h"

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

// The trace keeps every live object unless Dropped::live_objects says otherwise, but only some of the ended ones.
class Objects {
 public:
  explicit Objects(const std::vector<Object>& objects);

  // The last one with that handle made by `time`, alive or not: handles are reused.
  const Object* latest(ObjectKind kind, uint64_t handle, Time time) const;
  const Object* alive(ObjectKind kind, uint64_t handle, Time time) const;

  // Everything addressable, and every reservation, that had covered the address by `time`. The newest comes first.
  std::vector<const Object*> history_at(uint64_t address, Time time) const;
  const Object* memory_at(uint64_t address, Time time) const;
  // The last memory there to have ended. Ask memory_at first: the address may have been given out again.
  const Object* freed_memory_at(uint64_t address, Time time) const;

  // In order of creation.
  std::vector<const Object*> of_kind(ObjectKind kind) const;
  std::vector<const Object*> alive_of_kind(ObjectKind kind, Time time) const;

 private:
  std::vector<const Object*> by_handle_;   // by kind, handle and time
  std::vector<const Object*> by_address_;  // those with an address
  std::vector<uint64_t> reach_;            // the highest address that by_address_ covers up to each index
};

}  // namespace cudatrace
