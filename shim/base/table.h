// Hash tables from a non-zero 64-bit key to a pointer, in mapped pages.
#pragma once

#include <atomic>
#include <bit>
#include <cstdint>

#include "shim/base/memory.h"

namespace cudatrace::shim {

constexpr uint64_t mix(uint64_t hash, uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return (hash ^ hash >> 32) | uint64_t{hash == 0};
}

// find() takes no lock and may run beside put(); writers need one. erase() is only for a table that is always used
// under its lock. The pages that growth leaves behind stay mapped, because a reader may still be in them.
// A value is released before its key, and grown pages before their address. find() acquires each in the other order.
template <class T, size_t MaxSlots>
class Table {
 public:
  T* find(uint64_t key) const {
    const Slots slots{slots_.load(std::memory_order_acquire)};
    if (!slots) return nullptr;
    const Slot& slot = slots.place(key);
    return slot.key.load(std::memory_order_acquire) == key ? slot.value.load(std::memory_order_acquire) : nullptr;
  }

  // False when the table is full.
  bool put(uint64_t key, T* value) {
    const Slots slots{slots_.load(std::memory_order_relaxed)};
    if (key == 0) return false;
    Slot* slot = slots ? &slots.place(key) : nullptr;
    const bool present = slot != nullptr && slot->key == key;
    if (!present && (!slots || count_ > slots.mask() / 2)) {
      const Slots larger = grow(slots);
      if (!larger) return false;
      slot = &larger.place(key);
    }
    count_ += present ? 0 : 1;
    slot->set(key, value);
    return true;
  }

  // Returns the value that the key had, if any.
  T* erase(uint64_t key) {
    const Slots slots{slots_.load(std::memory_order_relaxed)};
    if (!slots || key == 0) return nullptr;
    const Slot& found = slots.place(key);
    if (found.key != key) return nullptr;
    T* value = found.value;
    size_t hole = &found - slots.begin();
    // Move back each later entry whose search would otherwise stop at the hole.
    for (size_t at = (hole + 1) & slots.mask(); slots.begin()[at].key != 0; at = (at + 1) & slots.mask()) {
      const Slot& slot = slots.begin()[at];
      if (((at - mix(0, slot.key)) & slots.mask()) >= ((at - hole) & slots.mask())) {
        slots.begin()[hole].set(slot.key, slot.value);
        hole = at;
      }
    }
    slots.begin()[hole].set(0, nullptr);
    --count_;
    return value;
  }

  void clear() {
    slots_.store(0, std::memory_order_release);
    count_ = 0;
  }

  template <class Visit>
  void for_each(Visit visit) const {
    const Slots slots{slots_.load(std::memory_order_acquire)};
    for (size_t i = 0; slots && i <= slots.mask(); ++i) {
      if (T* value = slots.begin()[i].value) visit(*value);
    }
  }

 private:
  struct Slot {
    std::atomic<uint64_t> key;
    std::atomic<T*> value;

    void set(uint64_t new_key, T* new_value) {
      value.store(new_value, std::memory_order_release);
      key.store(new_key, std::memory_order_release);
    }
  };

  // The address of the pages, with the logarithm of their capacity in its low bits. A size that was kept in the pages
  // would cost each lookup another line of memory.
  struct Slots {
    static constexpr uint64_t kSizeBits = 63;
    uint64_t word;

    explicit operator bool() const { return word != 0; }
    [[nodiscard]] Slot* begin() const { return pointer<Slot>(word & ~kSizeBits); }
    [[nodiscard]] size_t mask() const { return (size_t{1} << (word & kSizeBits)) - 1; }

    // The slot that holds the key, or the empty one where it belongs.
    [[nodiscard]] Slot& place(uint64_t key) const {
      for (size_t at = mix(0, key);; ++at) {
        Slot& slot = begin()[at & mask()];
        const uint64_t found = slot.key.load(std::memory_order_acquire);
        if (found == key) [[likely]]
          return slot;
        if (found == 0) return slot;
      }
    }
  };

  [[gnu::noinline]] Slots grow(Slots old) {
    const size_t capacity = old ? (old.mask() + 1) * 4 : 256;
    void* pages = capacity <= MaxSlots ? map_pages(capacity * sizeof(Slot)) : nullptr;
    if (pages == nullptr) return {};
    const Slots slots{address(pages) | std::countr_zero(capacity)};
    for (size_t i = 0; old && i <= old.mask(); ++i) {
      const Slot& slot = old.begin()[i];
      if (slot.key != 0) slots.place(slot.key).set(slot.key, slot.value);
    }
    slots_.store(slots.word, std::memory_order_release);
    return slots;
  }

  std::atomic<uint64_t> slots_ = 0;
  size_t count_ = 0;
};

}  // namespace cudatrace::shim
