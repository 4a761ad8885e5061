// One record of any type, as views into the trace's bytes.
#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "analyzer/support/bytes.h"
#include "shim/format/file.h"

namespace cudatrace {

using format::Id;
using format::ItemType;
using format::Time;

// An array of uint64_t. A word past its end reads as 0.
class Words {
 public:
  Words() = default;
  explicit Words(Bytes bytes) : bytes_(bytes) {}

  size_t size() const { return bytes_.size() / sizeof(uint64_t); }
  bool empty() const { return size() == 0; }
  uint64_t operator[](size_t index) const {
    return index < size() ? read_at<uint64_t>(bytes_, index * sizeof(uint64_t)) : 0;
  }
  std::vector<uint64_t> all() const;

  // For words that alternate between a key and its value.
  std::vector<std::pair<uint64_t, uint64_t>> pairs() const;
  std::optional<uint64_t> value_of(uint64_t key) const;

 private:
  Bytes bytes_;
};

struct Item {
  ItemType type{};
  Bytes bytes;
};

// The items of a record. They end at the first one that does not fit.
class Items {
 public:
  Items() = default;
  explicit Items(Bytes bytes) : bytes_(bytes) {}

  // `index` counts the items of that type only.
  std::optional<Bytes> find(ItemType type, size_t index = 0) const;
  std::string_view text(ItemType type, size_t index = 0) const { return find(type, index).value_or(Bytes()); }
  Words words(ItemType type = ItemType::words, size_t index = 0) const { return Words(text(type, index)); }
  std::vector<std::string_view> texts(ItemType type) const;
  std::vector<Item> all() const;

 private:
  Bytes bytes_;
};

struct Record {
  format::RecordType type{};
  Bytes fixed;
  Items items;

  // Fields that the writer did not know are zero.
  template <class T>
  T as() const {
    static_assert(std::is_trivially_copyable_v<T>);
    T value;
    std::memset(static_cast<void*>(&value), 0, sizeof(T));
    if (!fixed.empty()) std::memcpy(static_cast<void*>(&value), fixed.data(), std::min(fixed.size(), sizeof(T)));
    return value;
  }
};

}  // namespace cudatrace
