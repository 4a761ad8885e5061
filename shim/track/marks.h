// Puts a progress mark behind each launch, in the launch's own stream.
#pragma once

#include "shim/core/call.h"

namespace cudatrace::shim {

// Before any call, and before its record is written, on a thread that marks its launches.
void prepare_marks(Call& call);
void track_marks(Call& call);

// What those two do for a launch. The first comes before it.
void prepare_mark();

// After a launch that the driver accepted. `stream` is as Call::stream gives it. The mark has no lane when the launch
// was captured, could not be marked or is left to the driver's counter, and the analyzer then assumes nothing from it.
format::Mark mark_launch(Thread& thread, const format::Call& launch, uint64_t stream);

}  // namespace cudatrace::shim
