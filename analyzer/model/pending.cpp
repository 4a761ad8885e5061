#include "analyzer/model/pending.h"

#include <ranges>
#include <set>

#include "analyzer/model/coverage.h"
#include "analyzer/model/graphs.h"
#include "analyzer/model/launch.h"
#include "analyzer/model/progress.h"
#include "analyzer/model/streams.h"

namespace cudatrace {
namespace {

constexpr size_t kMaxGraphsExpanded = 64;

// Reads the calls backwards, so that a wait is met before the work that it waited for.
class PendingSearch {
 public:
  PendingSearch(const Process& process, const Progress* progress) : process_(&process), progress_(progress) {
    for (const format::Wait& wait : process.trace().waits) {
      if (wait.result == 0) waited_launches_.emplace(wait.call.start, wait.call.thread);
    }
  }

  void see(const Call& call) {
    const Effect kind = call.effect();
    if (kind == Effect::launch || kind == Effect::graph_launch) {
      if (!call.has(Call::kCaptured)) see_launch(call, kind);
    } else if (call.is(Trait::drains)) {
      finish_stream(call);
      const bool is_barrier = kind == Effect::transfer && stream_of(call) == kLegacyStream;
      if (is_barrier) legacy_barriers_.try_emplace(call.context, call.start);
    } else if (kind == Effect::transfer) {
      if (may_be_running(call)) work_.transfers.push_back({&call});
    } else if (kind == Effect::wait) {
      see_wait(call);
    } else if (kind == Effect::await_event && call.find(Role::stream)) {
      if (finished_at(call) != 0) finished_events_.insert(call[Role::event]);
    } else if (kind == Effect::record_event && call.find(Role::stream)) {
      if (finished_events_.erase(call[Role::event]) != 0) finish_stream(call);
    }
  }

  PendingWork finish(Time time) {
    std::ranges::reverse(work_.kernels);
    // Overwritten calls matter only after the point up to which every stream in use is known to be done.
    Time all_finished = streams_in_use_.empty() ? 0 : time;
    for (const auto& [key, launch] : streams_in_use_) all_finished = std::min(all_finished, finished_at(*launch));
    work_.complete =
        (progress_ != nullptr && progress_->is_complete()) || Coverage(*process_).all_calls_between(all_finished, time);
    return std::move(work_);
  }

 private:
  StreamKey key_of(const Call& call) const { return stream_key(*process_, call); }

  // The start of a later call that waited for this one's stream; 0 for none.
  Time finished_at(const Call& call) const {
    const Time* context = find_id(finished_contexts_, call.context);
    const Time* stream = find_id(finished_streams_, key_of(call));
    const Time* barrier = find_id(legacy_barriers_, call.context);
    return std::max({context != nullptr ? *context : 0, stream != nullptr ? *stream : 0,
                     barrier != nullptr && syncs_with_legacy_stream(*process_, call) ? *barrier : 0});
  }

  bool may_be_running(const Call& call) const {
    return finished_at(call) == 0 && (progress_ == nullptr || progress_->state_of(call) == Progress::State::running);
  }

  void note_wait(const Call& call) {
    if (work_.last_wait == nullptr) work_.last_wait = &call;
  }

  void finish_stream(const Call& call) {
    finished_streams_.try_emplace(key_of(call), call.start);
    note_wait(call);
  }

  void see_wait(const Call& call) {
    note_wait(call);
    if (const auto event = call.find(Role::event)) {
      finished_events_.insert(*event);
    } else {
      const uint64_t named = call[Role::context];
      finished_contexts_.try_emplace(named != 0 ? named : call.context, call.start);
    }
  }

  void see_launch(const Call& call, Effect kind) {
    if (waited_launches_.contains({call.start, call.thread})) finish_stream(call);
    streams_in_use_.try_emplace(key_of(call), &call);
    if (!may_be_running(call)) return;
    if (kind == Effect::launch) {
      work_.kernels.push_back({&call});
    } else if (seen_graphs_.insert(call[Role::graph_exec]).second) {
      add_graph(call);
    }
  }

  void add_graph(const Call& call) {
    const PendingWork graph =
        seen_graphs_.size() <= kMaxGraphsExpanded ? work_of_launch(*process_, call) : PendingWork();
    if (graph.kernels.empty()) work_.opaque_graphs.push_back(&call);
    work_.kernels.insert(work_.kernels.end(), graph.kernels.rbegin(), graph.kernels.rend());
    work_.transfers.insert(work_.transfers.end(), graph.transfers.begin(), graph.transfers.end());
  }

  const Process* process_;
  const Progress* progress_;
  PendingWork work_;
  std::set<std::pair<Time, uint32_t>> waited_launches_;
  std::map<uint64_t, Time> finished_contexts_;
  std::map<uint64_t, Time> legacy_barriers_;
  std::map<StreamKey, Time> finished_streams_;
  std::set<uint64_t> finished_events_;
  std::set<uint64_t> seen_graphs_;
  std::map<StreamKey, const Call*> streams_in_use_;
};

}  // namespace

PendingWork pending_work(const Process& process, Time time, uint64_t context, const Progress* progress) {
  PendingSearch search(process, progress);
  const std::vector<const Call*> calls = calls_in_context(process, time, context);
  for (const Call* call : calls | std::views::reverse) search.see(*call);
  return search.finish(time);
}

PendingWork work_of_launch(const Process& process, const Call& launch) {
  if (launch.effect() == Effect::launch) return {.kernels = {{&launch}}};
  const auto [all, others] = nodes_of_graph(process, launch);
  PendingWork work;
  for (const Call* kernel : running_in_graph(process, launch, all).value_or(all))
    work.kernels.push_back({kernel, &launch});
  for (const Call* node : others) work.transfers.push_back({node, &launch});
  if (work.kernels.empty()) work.opaque_graphs.push_back(&launch);
  return work;
}

}  // namespace cudatrace
