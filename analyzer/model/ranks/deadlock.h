// Of all the divergences of a job, the one from which the others follow, and how long it has held the job up.
#pragma once

#include <map>
#include <optional>
#include <vector>

#include "analyzer/model/ranks/divergence.h"

namespace cudatrace {

enum class RankState : uint8_t {
  died,       // It ended on an error of its own while the others still waited.
  exited,     // It ended well while the others still waited.
  elsewhere,  // It was alive, or may have been, and waited for no other rank.
  blocked,    // It waits at another divergence.
};

struct Deadlock {
  // Null for a rank that is not held up at any divergence.
  const Divergence* where_blocked(const RankStep& rank) const;
  RankState state(const RankStep& absent) const;
  const Divergence& root() const { return divergences.at(root_index); }

  std::vector<Divergence> divergences;
  size_t root_index = 0;
  std::map<std::pair<const RankHistory*, int>, size_t> blocked_at;
  Time waited = 0;       // The longest that a rank is known to have waited.
  bool is_hang = false;  // The wait was long, or a rank gave up on it. Otherwise the job may only have been cut short.
};

// Nothing where the ranks agree, or are only a moment apart.
std::optional<Deadlock> find_deadlock(const std::vector<const RankHistory*>& histories);

}  // namespace cudatrace
