// One trace as a bundle holds it.
#pragma once

#include <cstdint>
#include <optional>
#include <set>
#include <string>

#include "analyzer/bundle/messages.h"
#include "analyzer/bundle/redactor.h"

namespace cudatrace {

struct CopyOptions {
  const Redactor* redactor = nullptr;       // null keeps names and paths
  const MessageFilter* messages = nullptr;  // null copies all of the program's own words
  bool whole_commands = false;
  bool images = false;                 // device code, sources and kernels' scalar arguments
  std::optional<size_t> call_window;   // see calls_worth_keeping; nothing keeps every call
  std::optional<size_t> object_count;  // see objects_worth_keeping
  uint64_t size_limit = UINT64_MAX;
};

// What a bundle has to say about its copies.
struct CopyTally {
  uint64_t dropped_calls = 0;
  uint64_t withheld_images = 0;  // asked for, but they could not be redacted
  uint64_t unknown_items = 0;
  bool lacks_scalars = false;
  std::set<std::string> message_lines;  // those that are held
};

struct TraceCopy : CopyTally {
  std::string bytes;
};

// Nothing for a copy that would be over the limit.
std::optional<TraceCopy> copy_trace(const Trace& trace, const CopyOptions& options);

}  // namespace cudatrace
