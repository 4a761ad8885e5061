#include "analyzer/run/idle_traces.h"

#include <unistd.h>

#include <algorithm>
#include <functional>

#include "analyzer/support/file.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/frameworks.h"
#include "analyzer/trace/walk.h"
#include "shim/format/loading.h"

namespace cudatrace {
namespace {

// Such a trace has no calls, so one with a ring need not be read any further.
bool is_idle_trace(const std::string& path) try {
  const File file(path);
  Damage damage;
  const std::vector<Block> blocks = blocks_of(file.bytes(), damage);
  const auto has_calls = [](const Block& block) { return block.header.ring != 0 && !block.records.empty(); };
  if (std::ranges::any_of(blocks, has_calls)) return false;
  bool is_idle = false;
  for (const Block& block : blocks) {
    walk_block(block, damage, [&](const Record& record) {
      using format::FrameworkLibrary;
      if (record.type != FrameworkLibrary::kType) return;
      is_idle = (record.as<FrameworkLibrary>().flags & FrameworkLibrary::kOpenedAtExit) != 0;
    });
  }
  return is_idle;
} catch (const InputError&) {
  return false;
}

}  // namespace

void ask_for_frameworks(Recording& recording) {
  std::vector<std::string> names;
  for (const Framework& framework : known_frameworks()) {
    for (const std::string_view name : framework.libraries) names.emplace_back(name);
  }
  recording.variables[format::kFrameworksVariable] = joined(names, ":");
}

void drop_idle_traces(RunFiles& files) {
  const auto idle = std::ranges::stable_partition(files.in_folder, std::not_fn(is_idle_trace));
  if (idle.size() == files.in_folder.size() && files.elsewhere.empty()) return;
  for (const std::string& path : idle) unlink(path.c_str());
  files.in_folder.erase(idle.begin(), idle.end());
}

}  // namespace cudatrace
