#include "analyzer/judge/runs.h"

#include <map>
#include <numeric>
#include <set>

namespace cudatrace {
namespace {

// Covers a launcher that is slow to start its ranks, and hosts whose clocks differ.
constexpr uint64_t kRankSpreadNs = 120'000'000'000;

uint64_t wall_end(const Peer& peer) { return peer.running ? ~uint64_t{0} : peer.wall_time(peer.last_time); }

struct RunSoFar {
  uint64_t end = 0;
  int world_size = 0;
  std::set<int> ranks;

  bool lacks_rank_of(const format::Process& process) const {
    return process.rank >= 0 && process.world_size == world_size && !ranks.empty() && !ranks.contains(process.rank) &&
           process.wall_time_ns - end < kRankSpreadNs;
  }
};

}  // namespace

std::vector<size_t> number_runs(const std::vector<Peer>& peers) {
  // A run lasts until the last process with its ID has ended, even where none is alive in between.
  std::map<std::string_view, uint64_t> run_ends;
  for (const Peer& peer : peers) run_ends[peer.run] = std::max(run_ends[peer.run], wall_end(peer));

  std::vector<size_t> by_start(peers.size());
  std::iota(by_start.begin(), by_start.end(), 0);
  std::ranges::stable_sort(by_start, {}, [&](size_t index) { return peers[index].record.wall_time_ns; });

  std::vector<size_t> numbers(peers.size());
  size_t runs = 0;
  RunSoFar run;
  for (const size_t index : by_start) {
    const Peer& peer = peers[index];
    if (runs == 0 || (peer.record.wall_time_ns > run.end && !run.lacks_rank_of(peer.record))) {
      ++runs;
      run = {};
    }
    run.end = std::max(run.end, peer.run.empty() ? wall_end(peer) : run_ends[peer.run]);
    if (peer.record.rank >= 0) {
      run.world_size = peer.record.world_size;
      run.ranks.insert(peer.record.rank);
    }
    numbers[index] = runs;
  }
  for (size_t& number : numbers) number = runs - number;
  return numbers;
}

}  // namespace cudatrace
