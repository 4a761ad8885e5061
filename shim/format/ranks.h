// What a rank asked of NCCL, in a form that can be set beside the other ranks'. These records stay outside the rings.
#pragma once

#include "shim/format/objects.h"

namespace cudatrace::format {

// One rank's seat in a communicator. It is written before the call that makes it, which waits for the other ranks, and
// is then updated in place.
struct Communicator {
  static constexpr RecordType kType{60};
  enum Flag : uint32_t {
    kMiscounted = 1,  // An operation could not be counted, so its positions mean nothing.
    kLeftOut = 2,     // This rank took part in a split, and asked for no seat.
  };

  Id id = 0;
  Id parent = 0;            // The communicator that it was split or shrunk from.
  uint64_t key = 0;         // A hash that every rank of the communicator has, on any host.
  uint64_t rendezvous = 0;  // A hash that every rank that must join in making it has; 0 where that is not known.
  int32_t rank = -1;        // A communicator with a parent has no rank or size here, since NCCL works them out.
  int32_t ranks = 0;
  int32_t sort_key = 0;  // What orders the ranks of a split.
  uint32_t flags = 0;
  Moment begun;
  Time ready = 0;  // When the call was seen to succeed. A call in a group, or one that does not block, leaves it 0.
  Moment ended;    // The start of its destruction or abort.
};

enum class Way : uint8_t { collective = 0, send = 1, receive = 2 };

// A sequence of operations that must pair off with those of other ranks: a communicator's collectives, or its sends to
// or receives from one peer. The shim updates this record in place.
struct Channel {
  static constexpr RecordType kType{61};

  Id communicator = 0;
  int32_t peer = 0;
  Way way{};
  std::array<uint8_t, 7> reserved{};
  uint64_t count = 0;
};

// A collective, a send or a receive. It counts when it is issued: as its call begins, as its group ends, or each time
// that the graph which captured it is launched.
struct Operation {
  Time time = 0;
  uint64_t elements = 0;
  Id function = 0;
  Id stack = 0;         // For one in a graph, that of the launch.
  int32_t partner = 0;  // The root or the peer.
  Way way{};
  uint8_t data_type = 0;
  uint8_t reduction = 0;  // It is at most 255, since the numbers of a program's own reductions differ between ranks.
  uint8_t is_replayed = 0;
  // In its channel, from 1. It is 0 while the slot is written, and comes last so that a reader of a live trace who
  // finds the old position has read the old fields.
  uint64_t position = 0;
};

// Slots for the latest operations of a communicator, which are reused oldest first.
struct Operations {
  static constexpr RecordType kType{62};

  Id communicator = 0;
  uint32_t reserved = 0;
  std::array<Operation, 64> slots;
};

}  // namespace cudatrace::format
