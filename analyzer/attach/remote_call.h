// Has a stopped thread of another process load the shim and start it.
#pragma once

#include <optional>
#include <string>

#include "analyzer/attach/request.h"
#include "analyzer/attach/standstill.h"
#include "analyzer/attach/tracer.h"

namespace cudatrace {

// Returns the complaint of the loader or the shim, which is empty when all went well, or nothing when a signal kept the
// call from starting. Throws InputError for a process that cannot load the shim.
std::optional<std::string> load_shim(Tracer& tracer, Standstill& standstill, Tracee& host,
                                     const AttachRequest& request);

}  // namespace cudatrace
