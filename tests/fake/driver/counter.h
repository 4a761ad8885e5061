// The driver's counts of launches, laid out as the shim finds them in a real one. FAKE_DRIVER's `counter` says what
// they mean, and without it there are none:
//   begun    the true one: a launch counts once the GPU has come to it
//   ended    a launch counts once it has ended
//   behind   one short, also after a wait
//   ahead    a launch counts as soon as it is made
//   frozen   the driver's own numbers never move
// `channels` is how many the streams share, and `no_slots` leaves out the words that show which kernels are running.
#pragma once

#include <functional>

#include "tests/fake/driver/objects.h"

namespace cudatrace::fake {

enum class Work { kernel, dependent_kernel, graph, copy };

void open_channels(Context& context);
void close_channels(Context& context);

// Gives the work a number in the stream's channel, and runs it.
void submit(Stream& stream, Work work, const std::function<void()>& run);

// The stuck kernel has ended, and so has all that was behind it.
void drain_channels(Context& context);

}  // namespace cudatrace::fake
