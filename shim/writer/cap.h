// Keeps a folder within its cap, by deleting the traces of this user's processes that have ended: the oldest clean ones
// first, and then the oldest of the others.
#pragma once

#include "shim/base/files.h"

namespace cudatrace::shim {

struct TraceFolder {
  Path path;
  std::string_view own_run;
  bool is_local = false;
};

// What is to go into the room that is asked for.
enum class Worth {
  routine,  // less than another process's failure
  needed,   // for a diagnosis of this one
};

// Under CUDATRACE_MAX_FOLDER. False when the folder's traces and bundles are still too large.
bool make_room(const TraceFolder& folder, Worth worth);

// The cap of a user who has set none. It never stops a recording, and spares the latest failure with all its ranks.
void apply_default_cap(const TraceFolder& folder);

}  // namespace cudatrace::shim
