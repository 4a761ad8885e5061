#include "analyzer/causes/catalogue.h"

#include <algorithm>

namespace cudatrace {
namespace {

// A function's static exists from its first use, in whatever order the files are initialised.
std::vector<CauseEntry>& added_causes() {
  static std::vector<CauseEntry> entries;
  return entries;
}

}  // namespace

Cause add_cause(CauseEntry entry) {
  const auto key = [](const CauseEntry& of) { return std::pair(of.family.order, of.id); };
  const auto next = std::ranges::upper_bound(added_causes(), key(entry), {}, key);
  return {added_causes().insert(next, std::move(entry))->id};
}

const std::vector<CauseEntry>& catalogue() { return added_causes(); }

}  // namespace cudatrace
