// The driver's own count of the work that it has sent to the GPU, and of how much of it has begun. The host can still
// read both once the context has died. docs/architecture.md describes the method.
#pragma once

#include "shim/format/calls.h"

namespace cudatrace::format {

// The numbers wrap round, so they are compared by their difference.
constexpr bool has_reached(uint32_t count, uint32_t number) { return static_cast<int32_t>(count - number) >= 0; }

// The counts of one context, for each of the channels through which it sends kernels. The shim updates this record in
// place while the process runs.
struct LaunchCounter {
  static constexpr RecordType kType{90};
  static constexpr uint32_t kMostChannels = 32;

  enum class State : uint32_t {
    live,
    ended,    // with its context
    dropped,  // It disagreed with what the shim knew, so none of it counts.
  };

  Id id = 0;
  State state = State::live;
  uint64_t context = 0;
  uint32_t channels = 0;
  uint32_t lacks_streams = 0;  // Some stream had launches and no StreamTickets.
  Time found = 0;
  Time read = 0;
  std::array<uint32_t, kMostChannels> issued{};  // The last number that the driver had given out at the time `read`.
  std::array<uint32_t, kMostChannels> begun{};   // The last number that the GPU had come to by then.
  std::array<Time, kMostChannels> advanced{};    // When `begun` was first read with its present value.
  Time awaited = 0;                              // The start of the latest wait for the whole context that succeeded.
};

// The latest launch in one stream, which outlasts the record of its call. The shim updates this record in place.
struct StreamTickets {
  static constexpr RecordType kType{91};

  Id counter = 0;
  uint32_t thread = 0;  // of a per-thread stream
  uint64_t stream = 0;
  Time since = 0;  // The start of its first launch. Earlier ones with this handle were in another stream.
  Time last_start = 0;
  Ticket last;

  // A stream's kernels take turns at a few slots, whose words show whether a kernel is running. A graph uses none.
  Time read = 0;       // It is 0 while the slots are unknown.
  uint32_t slots = 0;  // How many there are.
  uint32_t running = 0;
  Ticket latest_in_running_slot;  // The running kernel's own, or that of one a whole number of turns later.

  Time last_graph = 0;  // The start of its latest launch of a graph.
  Time awaited = 0;     // The start of the latest wait for it that succeeded.
};

}  // namespace cudatrace::format
