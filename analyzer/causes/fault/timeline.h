// The launches around a fault, for the HTML page.
#pragma once

#include "analyzer/causes/rule.h"
#include "analyzer/model/work/pending.h"

namespace cudatrace {

// `suspects` are the launches that may have faulted, and `blamed` is the one that the finding names, if any.
// `has_rival` says that something other than a launch may be to blame.
void add_timeline(Diagnosis& found, const Failure& fault, const PendingWork& suspects, const PendingKernel* blamed,
                  bool has_rival);

}  // namespace cudatrace
