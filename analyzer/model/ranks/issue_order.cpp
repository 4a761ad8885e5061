#include "analyzer/model/ranks/issue_order.h"

#include <algorithm>

namespace cudatrace {
namespace {

// Plays the unfinished collectives of every rank, each as soon as all its ranks have come to it.
class Rehearsal {
 public:
  explicit Rehearsal(const std::vector<const RankHistory*>& histories) {
    for (const RankHistory* history : histories) {
      // The ranks of one process run on different GPUs, in no common order.
      const auto is_other_rank = [&](const Seat& seat) { return seat.job_rank != history->seats.front().job_rank; };
      if (std::ranges::none_of(history->seats, is_other_rank)) enqueue(*history);
    }
  }

  std::map<const Seat*, uint64_t> run() && {
    while (advance_all()) {
    }
    std::erase_if(queues_, [](const Queue& queue) { return queue.finished == queue.calls.size(); });
    const auto is_stuck = [](const Queue& queue) { return queue.history->is_stuck(); };
    if (!std::ranges::all_of(queues_, is_stuck)) return {};
    std::map<const Seat*, uint64_t> reached;
    for (const Queue& queue : queues_) {
      for (size_t i = queue.reached; i < queue.calls.size(); ++i) {
        reached.try_emplace(queue.calls[i].seat, queue.calls[i].exchange->position - 1);
      }
    }
    return reached;
  }

 private:
  struct Queued {
    const Seat* seat;
    const Exchange* exchange;
    size_t* ranks_to_come;
  };

  struct Queue {
    const RankHistory* history;
    std::vector<Queued> calls;
    size_t reached = 0;
    size_t finished = 0;
  };

  void enqueue(const RankHistory& history) {
    Queue& queue = queues_.emplace_back(Queue{&history});
    for (const Seat& seat : history.seats) {
      for (const Exchange& exchange : seat.kept(Way::collective, 0)) {
        if (exchange.time <= history.finished_until) continue;
        size_t& ranks = ranks_to_come_[{seat.key, exchange.position}];
        ++ranks;
        queue.calls.push_back({&seat, &exchange, &ranks});
      }
    }
    std::ranges::stable_sort(queue.calls, {}, [](const Queued& call) { return call.exchange->time; });
  }

  // The calls of a group or a graph have one time, and are reached together.
  static bool advance(Queue& queue) {
    while (queue.finished < queue.reached && *queue.calls[queue.finished].ranks_to_come == 0) ++queue.finished;
    if (queue.finished < queue.reached || queue.reached == queue.calls.size()) return false;
    const Time time = queue.calls[queue.reached].exchange->time;
    for (; queue.reached < queue.calls.size() && queue.calls[queue.reached].exchange->time == time; ++queue.reached) {
      --*queue.calls[queue.reached].ranks_to_come;
    }
    return true;
  }

  bool advance_all() {
    bool has_moved = false;
    for (Queue& queue : queues_) has_moved = advance(queue) || has_moved;
    return has_moved;
  }

  std::vector<Queue> queues_;
  std::map<std::pair<uint64_t, uint64_t>, size_t> ranks_to_come_;  // by the communicator's key and the position
};

}  // namespace

std::map<const Seat*, uint64_t> collectives_reached_in_order(const std::vector<const RankHistory*>& histories) {
  if (std::ranges::none_of(histories, &RankHistory::is_stuck)) return {};
  return Rehearsal(histories).run();
}

}  // namespace cudatrace
