// What the report says of a copy or a memset that faulted, where a kernel would otherwise be blamed.
#pragma once

#include <optional>

#include "analyzer/causes/rule.h"
#include "analyzer/model/memory/transfer.h"
#include "analyzer/model/work/pending.h"

namespace cudatrace {

// Its memory was freed or unmapped before the GPU had finished with it.
struct DanglingCopy {
  PendingTransfer work;
  TransferSide side;                 // Its pointee is the memory that had ended.
  bool holds_faulting_page = false;  // by the system's log
  bool may_have_finished = false;    // The program polls events, and what it was told is not recorded.
};

// One of the work in flight at a fault, unless something shows that the fault lay elsewhere.
std::optional<DanglingCopy> dangling_copy(const Failure& fault, const PendingWork& work);

Diagnosis copy_used_after_free(const Failure& fault, const DanglingCopy& copy, bool is_sole_cause);

// For a finding that accuses a kernel all the same.
void add_rival_copy(Diagnosis& found, const Process& process, const DanglingCopy& copy);

}  // namespace cudatrace
