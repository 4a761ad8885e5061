// The numbers that a launch was given, and how they compare with those of earlier launches from the same place.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/causes/fault/suspects.h"

namespace cudatrace {

struct ScalarArgument {
  struct Usual {
    int64_t lowest = 0;
    int64_t highest = 0;
    uint64_t launches = 0;
  };

  size_t index = 0;
  std::string type;  // This is empty when the kernel's name does not give it.
  std::string text;
  // What the earlier launches were given. It is set only when this value differs sharply from all of those.
  std::optional<Usual> departs_from;
};

// Empty unless the suspect is one launch, and the trace still has the values that it was given.
std::vector<ScalarArgument> scalars_of(const Process& process, const Suspect& suspect);

}  // namespace cudatrace
