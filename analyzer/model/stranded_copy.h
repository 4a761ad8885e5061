// A copy or a memset that lost its memory between the call and its turn on the GPU. The driver checks the range in the
// call, so no other copy can fault.
#pragma once

#include <optional>

#include "analyzer/model/pending.h"
#include "analyzer/model/transfer.h"

namespace cudatrace {

struct StrandedCopy {
  PendingTransfer work;
  TransferSide side;                 // Its pointee is the memory that had ended.
  bool holds_faulting_page = false;  // by the system's log
  bool may_have_finished = false;    // The program polls events, and what it was told is not recorded.
};

// One of the work in flight at a fault, unless something shows that the fault lay elsewhere.
std::optional<StrandedCopy> stranded_copy(const Failure& fault, const PendingWork& work);

}  // namespace cudatrace
