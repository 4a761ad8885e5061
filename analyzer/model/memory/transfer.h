// A copy or a memset in one form, whichever of some eighty functions made it.
#pragma once

#include <array>
#include <optional>
#include <vector>

#include "analyzer/model/memory/regions.h"

namespace cudatrace {

struct TransferSide {
  enum class Place : uint8_t { either, host, device };

  bool is_source = false;
  Place declared = Place::either;
  uint64_t address = 0;
  uint64_t pitch = 0;       // between rows
  uint64_t slice_rows = 0;  // between slices
  uint64_t span = 0;        // from `address` to the end of the last byte that is touched
  Pointee pointee;

  std::string_view role() const { return is_source ? "source" : "destination"; }
};

// A side that is a CUDA array.
struct ArraySide {
  uint64_t handle = 0;
  bool is_source = false;
  std::array<uint64_t, 3> first;  // where the copy starts: bytes into a row, rows and slices
};

struct Transfer {
  std::vector<TransferSide> sides;  // the destination first. An array or a symbol is not among them
  std::vector<ArraySide> arrays;
  uint64_t width = 0;  // in bytes; all of a linear transfer
  uint64_t height = 1;
  uint64_t depth = 1;
  bool pitched = false;
  bool is_set = false;
  bool is_async = false;

  uint64_t bytes() const { return capped_product(capped_product(width, height), depth); }
};

// Its sides have no pointees. Nothing for any other call, and for an empty transfer.
std::optional<Transfer> decode_transfer(const Call& call);

}  // namespace cudatrace
