// From what the user typed to the bytes of each trace.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/symbols/symbolizer.h"

namespace cudatrace {

inline constexpr uint64_t kMaxTraceSize = uint64_t{4} << 30;

// One process's trace. Its bytes are read on demand, so that a large job is never in memory at once.
struct TraceInput {
  std::string name;
  std::function<std::string()> read;                           // may be called again; throws InputError
  std::shared_ptr<const std::vector<ResolvedBinary>> symbols;  // resolved where it was recorded, or null
  bool named = false;  // the user asked for this very file, so it is reported whatever run it belongs to
};

// Each argument is a trace under any name, or a folder with traces at any depth. Throws InputError for one that
// gives none.
std::vector<TraceInput> find_traces(const std::vector<std::string>& arguments);

TraceInput trace_in_memory(std::string name, std::string bytes);

// A copy that stays consistent although the process may still be writing.
std::string read_trace_file(const std::string& path);

}  // namespace cudatrace
