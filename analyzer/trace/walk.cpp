#include "analyzer/trace/walk.h"

namespace cudatrace {
namespace {

void note_bad_place(Damage& damage, uint64_t offset) {
  if (damage.bad_places++ == 0) damage.first_bad_offset = offset;
}

uint64_t next_aligned(uint64_t offset) { return (offset / format::kBlockAlignment + 1) * format::kBlockAlignment; }

bool is_all_zero(Bytes bytes) { return bytes.find_first_not_of('\0') == Bytes::npos; }

}  // namespace

bool has_trace_magic(Bytes bytes) { return bytes.starts_with(Bytes(format::kMagic.data(), format::kMagic.size())); }

void check_trace_header(Bytes bytes, std::string_view name) {
  if (bytes.empty()) throw InputError("{} is empty; expected a trace that libcudatrace.so wrote", name);
  if (!has_trace_magic(bytes)) {
    throw InputError("{} is not a trace; expected a {} file (it starts with \"CUDATRC\"), its folder or a bundle", name,
                     format::kExtension);
  }
  if (bytes.size() < sizeof(format::FileHeader)) {
    throw InputError("{} ends inside its header; expected a whole trace, so copy it again", name);
  }
  const uint32_t version = read_at<format::FileHeader>(bytes, 0).version;
  if (version > format::kVersion) {
    throw InputError("{} has trace format {}; expected {} or older, so read it with a newer cudatrace", name, version,
                     format::kVersion);
  }
}

std::vector<Block> blocks_of(Bytes bytes, Damage& damage) {
  constexpr uint64_t kHeaderSize = sizeof(format::BlockHeader);
  std::vector<Block> blocks;
  uint64_t offset = std::max<uint64_t>(read_at<format::FileHeader>(bytes, 0).first_block, sizeof(format::FileHeader));
  while (holds(bytes, offset, kHeaderSize)) {
    const auto header = read_at<format::BlockHeader>(bytes, offset);
    if (header.magic != format::kBlockMagic || header.used > header.size) {
      if (!is_all_zero(bytes.substr(offset, kHeaderSize))) note_bad_place(damage, offset);
      offset = next_aligned(offset);
      continue;
    }
    const Block& block = blocks.emplace_back(Block{offset, header, bytes.substr(offset + kHeaderSize, header.used)});
    if (block.records.size() < header.used) damage.cut_off = true;
    offset += kHeaderSize + header.size;
  }
  if (offset < bytes.size() && !is_all_zero(bytes.substr(offset))) damage.cut_off = true;
  // A block is reserved in the file before it is used, so a file that ends inside one has lost its tail.
  if (!blocks.empty() && !holds(bytes, blocks.back().offset + kHeaderSize, blocks.back().header.size)) {
    damage.cut_off = true;
  }
  return blocks;
}

void walk_block(const Block& block, Damage& damage, const std::function<void(const Record&)>& visit) {
  constexpr uint64_t kHeaderSize = sizeof(format::RecordHeader);
  Bytes rest = block.records;
  while (rest.size() >= kHeaderSize) {
    const auto header = read_at<format::RecordHeader>(rest, 0);
    const uint64_t items_offset = kHeaderSize + format::padded(header.fixed_size);
    if (header.size < items_offset || header.size % 8 != 0 || header.size > rest.size()) break;
    if (header.type != format::RecordType::none) {
      visit({header.type, rest.substr(kHeaderSize, header.fixed_size),
             Items(rest.substr(items_offset, header.size - items_offset))});
    }
    rest.remove_prefix(header.size);
  }
  const bool cut_here = block.records.size() < block.header.used;
  if (!rest.empty() && !cut_here) {
    note_bad_place(damage, block.offset + sizeof(format::BlockHeader) + block.records.size() - rest.size());
  }
}

Damage walk_records(Bytes bytes, std::string_view name, const std::function<void(const Block&, const Record&)>& visit) {
  check_trace_header(bytes, name);
  Damage damage;
  for (const Block& block : blocks_of(bytes, damage)) {
    walk_block(block, damage, [&](const Record& record) { visit(block, record); });
  }
  return damage;
}

}  // namespace cudatrace
