// Writes a trace with no unused room, for bundles and tests.
#pragma once

#include <span>
#include <string>
#include <utility>

#include "analyzer/trace/record.h"

namespace cudatrace {

template <class T>
Bytes bytes_of(const T& value) {
  static_assert(std::is_trivially_copyable_v<T>);
  return {reinterpret_cast<const char*>(&value), sizeof(T)};
}

class TraceWriter {
 public:
  TraceWriter();

  // Later records go into a new block. A copy of a trace must keep its rings and turns, or it hides their gaps.
  void begin_block(uint32_t ring, uint64_t turn);

  // Each starts a record. The items that follow belong to it.
  TraceWriter& record(format::RecordType type, Bytes fixed);
  template <class T>
  TraceWriter& record(const T& fixed) {
    return record(T::kType, bytes_of(fixed));
  }

  TraceWriter& item(ItemType type, Bytes bytes);
  TraceWriter& words(const std::vector<uint64_t>& values, ItemType type = ItemType::words);

  // A whole trace after every step.
  const std::string& bytes() const { return bytes_; }
  std::string take() && { return std::move(bytes_); }
  void reserve(size_t size) { bytes_.reserve(size); }

 private:
  void append_padded(Bytes bytes);
  void store_sizes();

  std::string bytes_;
  size_t block_ = 0;  // offsets of the open block and record
  size_t record_ = 0;
};

}  // namespace cudatrace
