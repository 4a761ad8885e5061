#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/inputs/manifest.h"

namespace cudatrace {

inline constexpr uint64_t kMaxTraceSize = uint64_t{4} << 30;

// One process's trace. Its bytes are read on demand, so that a large job is never in memory at once.
struct TraceInput {
  std::string name;
  std::function<std::string()> read;                           // may be called again; throws InputError
  std::shared_ptr<const std::vector<ResolvedBinary>> symbols;  // resolved where it was recorded, or null
  bool named = false;  // the user asked for this very file, so it is reported whatever run it belongs to
  std::shared_ptr<const Manifest> bundle;  // the manifest of the bundle that holds it, or null
  std::string file;                        // on disk: the trace itself, or the archive around it
  int nesting = 0;                         // how many archives are around it
};

}  // namespace cudatrace
