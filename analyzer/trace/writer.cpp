#include "analyzer/trace/writer.h"

#include <cstddef>
#include <limits>

namespace cudatrace {

TraceWriter::TraceWriter() : bytes_(bytes_of(format::FileHeader{})) { begin_block(0, 0); }

void TraceWriter::begin_block(uint32_t ring, uint64_t turn) {
  block_ = bytes_.size();
  bytes_ += bytes_of(format::BlockHeader{.ring = ring, .turn = turn});
}

TraceWriter& TraceWriter::record(format::RecordType type, Bytes fixed) {
  record_ = bytes_.size();
  bytes_ += bytes_of(format::RecordHeader{.type = type, .fixed_size = static_cast<uint16_t>(fixed.size())});
  append_padded(fixed);
  return *this;
}

TraceWriter& TraceWriter::item(ItemType type, Bytes bytes) {
  bytes_ += bytes_of(format::ItemHeader{type, static_cast<uint32_t>(bytes.size())});
  append_padded(bytes);
  return *this;
}

TraceWriter& TraceWriter::words(const std::vector<uint64_t>& values, ItemType type) {
  return item(type, {reinterpret_cast<const char*>(values.data()), values.size() * sizeof(uint64_t)});
}

void TraceWriter::append_padded(Bytes bytes) {
  bytes_ += bytes;
  bytes_.resize(format::padded(bytes_.size()));
  store_sizes();
}

void TraceWriter::store_sizes() {
  const auto store = [&](size_t offset, uint64_t size) {
    if (size > std::numeric_limits<uint32_t>::max()) throw InputError("a block of a trace is over the limit of 4 GiB");
    bytes_.replace(offset, sizeof(uint32_t), bytes_of(static_cast<uint32_t>(size)));
  };
  const uint64_t used = bytes_.size() - block_ - sizeof(format::BlockHeader);
  store(record_ + offsetof(format::RecordHeader, size), bytes_.size() - record_);
  store(block_ + offsetof(format::BlockHeader, size), used);
  store(block_ + offsetof(format::BlockHeader, used), used);
}

}  // namespace cudatrace
