// The framing of a trace: blocks, and the records in them.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "analyzer/trace/record.h"

namespace cudatrace {

struct Block {
  uint64_t offset = 0;  // of its header
  format::BlockHeader header;
  Bytes records;
};

// The places where a trace stopped making sense. What lies before each is still good.
struct Damage {
  bool cut_off = false;
  uint64_t bad_places = 0;
  uint64_t first_bad_offset = 0;
};

bool has_trace_magic(Bytes bytes);

// Throws InputError, naming `name`, unless the bytes start as a trace of a version that this build reads.
void check_trace_header(Bytes bytes, std::string_view name);

std::vector<Block> blocks_of(Bytes bytes, Damage& damage);

// Skips empty slots. A record that does not fit ends the block.
void walk_block(const Block& block, Damage& damage, const std::function<void(const Record&)>& visit);

// Every record in file order, after check_trace_header.
Damage walk_records(Bytes bytes, std::string_view name, const std::function<void(const Block&, const Record&)>& visit);

}  // namespace cudatrace
