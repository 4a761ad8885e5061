// From what the user typed to the bytes of each trace.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/symbols/symbolizer.h"
#include "analyzer/trace/trace.h"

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

// One at a time. Warns of a damaged trace, and of an unreadable one that the user did not name; throws InputError for
// one that they did, or when none can be read.
void for_each_trace(const std::vector<TraceInput>& inputs, const std::function<void(const Trace&)>& visit,
                    const std::function<void(std::string_view)>& warn);

TraceInput trace_in_memory(std::string name, std::string bytes);

bool is_same_file(const std::string& first, const std::string& second);

// A copy that stays consistent although the process may still be writing.
std::string read_trace_file(const std::string& path);

}  // namespace cudatrace
