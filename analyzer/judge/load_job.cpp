#include "analyzer/judge/load_job.h"

#include <set>

#include "analyzer/judge/runs.h"

namespace cudatrace {
namespace {

constexpr uint64_t kBytesKeptInMemory = uint64_t{32} << 20;

std::shared_ptr<const Trace> read_input(const TraceInput& input) try {
  return std::make_shared<const Trace>(input.name, input.read());
} catch (const std::bad_alloc& error) {
  throw InputError("cannot read {}: {}", input.name, reason_for(error));
}

}  // namespace

LoadedJob load_job(const std::vector<TraceInput>& inputs) {
  LoadedJob loaded;
  std::vector<Peer> peers;
  std::vector<bool> named;
  uint64_t kept_bytes = 0;
  for (const TraceInput& input : inputs) {
    try {
      std::shared_ptr<const Trace> trace = read_input(input);
      Peer& peer = peers.emplace_back(Peer::of(*trace));
      peer.scalars_withheld = input.bundle != nullptr && !input.bundle->images;
      named.push_back(input.named);
      peer.load = [input] { return read_input(input); };
      if (inputs.size() == 1 || kept_bytes + trace->bytes.size() <= kBytesKeptInMemory) {
        kept_bytes += trace->bytes.size();
        peer.load = [trace] { return trace; };
      }
    } catch (const InputError& error) {
      if (input.named) throw;
      loaded.unreadable.emplace_back(error.what());
    }
  }
  if (peers.empty()) throw InputError("{}", inputs.empty() ? "no trace was given" : loaded.unreadable.front());

  const std::vector<size_t> runs = number_runs(peers);
  std::set<size_t> left_out;
  for (size_t i = 0; i < peers.size(); ++i) {
    if (runs[i] == 0 || named[i]) {
      loaded.job.peers.push_back(std::move(peers[i]));
    } else {
      left_out.insert(runs[i]);
      ++loaded.earlier_traces;
    }
  }
  loaded.earlier_runs = left_out.size();
  std::ranges::stable_sort(loaded.job.peers, {},
                           [](const Peer& peer) { return std::pair(peer.record.rank, peer.record.wall_time_ns); });
  return loaded;
}

}  // namespace cudatrace
