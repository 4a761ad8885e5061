// A copy or a memset in one form, whichever of some eighty functions made it.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/model/memory/pointee.h"

namespace cudatrace {

struct TransferSide {
  enum class Place : uint8_t { either, host, device };

  bool is_source = false;
  Place declared = Place::either;
  uint64_t address = 0;
  uint64_t start = 0;       // bytes from `address` to the first one that is touched
  uint64_t pitch = 0;       // between rows
  uint64_t slice_rows = 0;  // between slices
  uint64_t span = 0;        // from `address` to the end of the last byte that is touched
  Pointee pointee;

  std::string_view role() const { return is_source ? "source" : "destination"; }
};

struct Transfer {
  std::vector<TransferSide> sides;  // the destination first. An array or a symbol is not among them
  uint64_t width = 0;               // in bytes; all of a linear transfer
  uint64_t height = 1;
  uint64_t depth = 1;
  bool pitched = false;
  bool is_set = false;
  bool is_async = false;

  uint64_t bytes() const;
};

// Its sides have no pointees. Nothing for any other call, and for an empty transfer.
std::optional<Transfer> decode_transfer(const Call& call);

// From the driver's call where there was one, otherwise from the runtime's. Nothing for an empty transfer.
std::optional<Transfer> transfer_of(const Failure& failure);

// The variables that the `symbol` of a runtime call may be. One, where the trace shows the runtime looking it up.
std::vector<const Object*> symbol_candidates(const Failure& failure);

}  // namespace cudatrace
