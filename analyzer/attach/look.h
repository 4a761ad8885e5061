// Where the threads of a running process are now.
#pragma once

#include <sys/types.h>

#include "analyzer/model/process/now.h"
#include "analyzer/symbols/symbolizer.h"

namespace cudatrace {

// Each thread is stopped in turn, for as long as it takes to copy its stack. Throws InputError when that is not
// allowed.
ProcessNow look_at(pid_t pid, Symbolizer& symbolizer);

}  // namespace cudatrace
