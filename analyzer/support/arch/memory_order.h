// What a reader of a live trace may assume of the processor that it runs on.
#pragma once

namespace cudatrace {

// Whether a copy sees memory no older at its end than at its start.
#ifdef __x86_64__
inline constexpr bool kLoadsStayInOrder = true;
#else
inline constexpr bool kLoadsStayInOrder = false;
#endif

}  // namespace cudatrace
