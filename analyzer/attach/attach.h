// Loads the shim into a process that is already running.
#pragma once

#include <string>

#include "analyzer/attach/request.h"

namespace cudatrace {

struct Attachment {
  std::string trace;
  bool was_recording = false;
};

// Returns once the process is recording. Otherwise it throws InputError, and the process runs on as before.
Attachment attach(const AttachRequest& request);

}  // namespace cudatrace
