#pragma once

#include <cuda.h>

namespace cudatrace::fake {

// The one private table that the fake driver has: a module loader, for the fake cudart 11.
inline constexpr CUuuid kModuleLoaderTable = {"module loader"};

}  // namespace cudatrace::fake
