// What the report says of a copy or a memset that faulted, where a kernel would otherwise be blamed.
#pragma once

#include "analyzer/causes/rule.h"
#include "analyzer/model/stranded_copy.h"

namespace cudatrace {

Diagnosis copy_lost_its_memory(const Failure& fault, const StrandedCopy& copy, Confidence confidence);

// For a finding that accuses a kernel all the same.
void add_rival_copy(Diagnosis& found, const Process& process, const StrandedCopy& copy);

}  // namespace cudatrace
