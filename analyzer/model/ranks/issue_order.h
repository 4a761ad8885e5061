// Collectives are asynchronous, so ranks that have all issued the same ones can still be deadlocked on the GPU. That
// happens when they queued those of two communicators in opposite orders.
#pragma once

#include <map>
#include <vector>

#include "analyzer/model/ranks/rank_history.h"

namespace cudatrace {

// How many of a seat's collectives its GPU can reach, if each rank runs them one after another as it issued them. It is
// empty unless that ends in a deadlock, and every rank in the deadlock has been seen to be stuck.
std::map<const Seat*, uint64_t> collectives_reached_in_order(const std::vector<const RankHistory*>& histories);

}  // namespace cudatrace
