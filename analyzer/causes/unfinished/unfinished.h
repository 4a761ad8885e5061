// Processes that died, or hang, inside a CUDA call.
#pragma once

#include <optional>
#include <vector>

#include "analyzer/causes/catalogue.h"

namespace cudatrace {

inline constexpr Family kUnfinishedFamily{900, "Calls that never return"};

}  // namespace cudatrace
