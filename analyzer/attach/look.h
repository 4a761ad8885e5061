// Where the threads of a running process are now.
#pragma once

#include <sys/types.h>

#include "analyzer/model/process/now.h"
#include "analyzer/symbols/symbolizer.h"

namespace cudatrace {

// A sleeping thread is read without being stopped, and a running one is stopped for as long as it takes to copy its
// stack. Throws InputError without ptrace rights.
ProcessNow look_at(pid_t pid, Symbolizer& symbolizer);

}  // namespace cudatrace
