#include "analyzer/model/ranks/partings.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <set>
#include <unordered_map>

#include "analyzer/model/ranks/issue_order.h"

namespace cudatrace {
namespace {

struct Sitter {
  const RankHistory* history = nullptr;
  const Seat* seat = nullptr;
  int rank = -1;  // in the communicator; -1 where that cannot be worked out

  bool has_finished(const Exchange& exchange) const { return exchange.time <= history->finished_until; }
};

// The traced ranks of one communicator.
struct Circle {
  std::vector<Sitter> sitters;
  size_t ranks = 0;
  uint64_t parent = 0;  // its key
};

bool is_left_out(const Seat& seat) { return (seat.flags & Seat::kLeftOut) != 0; }

const Seat* parent_seat(const RankHistory& history, const Seat& seat) {
  const auto found = std::ranges::equal_range(history.seats, seat.parent, {}, &Seat::id);
  return seat.parent < seat.id && !found.empty() ? &found.front() : nullptr;
}

RankStep step_of(const Sitter& sitter, Way way, int32_t peer, uint64_t position) {
  RankStep step{sitter.history, sitter.seat->job_rank};
  if (const Exchange* exchange = sitter.seat->exchange_at(way, peer, position)) step.exchange = *exchange;
  const std::span<const Exchange> kept = sitter.seat->kept(way, peer);
  if (!kept.empty() && kept.back().position >= position && !sitter.has_finished(kept.back())) {
    step.waiting_since = kept.back().time;
  }
  return step;
}

class PartingSearch {
 public:
  explicit PartingSearch(const std::vector<const RankHistory*>& histories) : histories_(&histories) {
    for (const RankHistory* history : histories) {
      for (const Seat& seat : history->seats) seat_down(*history, seat);
    }
    // Each process makes a parent before its children, so this is the order in which their ranks can be worked out.
    for (const uint64_t key : keys_) number_split(circles_[key]);
  }

  std::vector<Parting> run() && {
    for (const auto& [meeting, sitters] : meetings_) find_absence_from_meeting(sitters);
    for (const uint64_t key : keys_) {
      const Circle& circle = circles_[key];
      if (!is_comparable(circle)) continue;
      if (!find_collective_mismatch(circle)) find_absence_from_collective(circle);
      compare_transfers(circle);
    }
    if (partings_.empty()) find_crossed_queues();
    return std::move(partings_);
  }

 private:
  void seat_down(const RankHistory& history, const Seat& seat) {
    const Sitter sitter{&history, &seat, seat.rank};
    if (seat.meeting != 0) meetings_[seat.meeting].push_back(sitter);
    if (is_left_out(seat)) return;
    const Seat* parent = parent_seat(history, seat);
    const auto [entry, fresh] = circles_.try_emplace(
        seat.key,
        Circle{.ranks = static_cast<size_t>(std::max(seat.ranks, 0)), .parent = parent != nullptr ? parent->key : 0});
    if (fresh) keys_.push_back(seat.key);
    entry->second.sitters.push_back(sitter);
  }

  // NCCL orders the ranks of a split by their keys, and then by their ranks in the parent.
  void number_split(Circle& circle) {
    const Circle* parent = find_id(circles_, circle.parent);
    const std::vector<Sitter>* meeting = find_id(meetings_, circle.sitters.front().seat->meeting);
    if (parent == nullptr || meeting == nullptr || meeting->size() != parent->ranks) return;
    std::map<const Seat*, int> ranks_in_parent;
    for (const Sitter& sitter : parent->sitters) ranks_in_parent[sitter.seat] = sitter.rank;
    std::ranges::sort(circle.sitters, {}, [&](const Sitter& sitter) {
      return std::pair(sitter.seat->sort_key, ranks_in_parent[parent_seat(*sitter.history, *sitter.seat)]);
    });
    for (Sitter& sitter : circle.sitters) sitter.rank = static_cast<int>(circle.ranks++);
  }

  // Two runs that were given one ID would have each rank twice.
  static bool is_comparable(const Circle& circle) {
    std::set<int> ranks;
    return std::ranges::all_of(circle.sitters, [&](const Sitter& sitter) {
      return (sitter.seat->flags & Seat::kMiscounted) == 0 && (sitter.rank < 0 || ranks.insert(sitter.rank).second);
    });
  }

  static Parting parting_in(const Circle& circle, Parting::Stage stage, uint64_t position) {
    const size_t untraced = circle.ranks - std::min(circle.ranks, circle.sitters.size());
    return {.stage = stage, .position = position, .ranks = circle.ranks, .untraced = untraced};
  }

  void add_absence(Parting parting) {
    const auto is_waiting = [](const RankStep& step) { return step.waiting_since != 0; };
    if (parting.absent.empty() || std::ranges::none_of(parting.entered, is_waiting)) return;
    for (const RankStep& step : parting.absent) {
      parting.is_doubtful = parting.is_doubtful || step.history->may_lack_last_calls;
    }
    partings_.push_back(std::move(parting));
  }

  // Those who should have come to the making of a communicator. Only for a split, or where the communicator is the
  // whole job in the launcher's order, can they be known.
  std::vector<RankStep> invited_to(const std::vector<Sitter>& meeting) const {
    std::vector<RankStep> invited;
    if (const Seat* parent = parent_seat(*meeting.front().history, *meeting.front().seat)) {
      if (const Circle* circle = find_id(circles_, parent->key)) {
        for (const Sitter& sitter : circle->sitters) invited.push_back({sitter.history, sitter.seat->job_rank});
      }
      return invited;
    }
    const auto has_launchers_rank = [](const Sitter& sitter) {
      const format::Process& process = sitter.history->peer().record;
      return sitter.rank == process.rank && sitter.seat->ranks == process.world_size;
    };
    if (!std::ranges::all_of(meeting, has_launchers_rank)) return invited;
    // A rank's helpers inherit its number, and a restart uses it again. The latest that is no helper stands for it.
    std::map<int, const RankHistory*> by_rank;
    for (const RankHistory* history : *histories_) {
      const format::Process& process = history->peer().record;
      if (process.rank < 0 || process.world_size != meeting.front().seat->ranks) continue;
      const RankHistory*& chosen = by_rank[process.rank];
      if (chosen == nullptr || !history->peer().descends_from(chosen->peer())) chosen = history;
    }
    for (const auto& [rank, history] : by_rank) invited.push_back({history, rank});
    return invited;
  }

  void find_absence_from_meeting(const std::vector<Sitter>& meeting) {
    const auto was_made = [](const Sitter& it) { return it.seat->was_made(); };
    if (std::ranges::any_of(meeting, was_made)) return;
    Parting parting{.stage = Parting::Stage::joining,
                    .ranks = static_cast<size_t>(std::max(meeting.front().seat->ranks, 0))};
    std::set<int> present;
    for (const Sitter& sitter : meeting) {
      present.insert(sitter.seat->job_rank);
      // A call that failed at once has waited for nobody.
      const Moment& ended = sitter.seat->ended;
      const bool was_refused =
          ended.function == sitter.seat->begun.function && ended.time - sitter.seat->begun.time < kSecond;
      parting.entered.push_back({sitter.history, sitter.seat->job_rank, exchange_that_made(*sitter.seat),
                                 was_refused ? 0 : sitter.seat->begun.time});
    }
    for (const RankStep& step : invited_to(meeting)) {
      if (!present.contains(step.rank) && step.history->has_every_seat) parting.absent.push_back(step);
    }
    parting.untraced = parting.ranks - std::min(parting.ranks, parting.entered.size() + parting.absent.size());
    add_absence(std::move(parting));
  }

  bool find_collective_mismatch(const Circle& circle) {
    std::unordered_map<uint64_t, std::pair<const RankHistory*, const Exchange*>> first_seen;
    uint64_t position = UINT64_MAX;
    for (const Sitter& sitter : circle.sitters) {
      for (const Exchange& exchange : sitter.seat->kept(Way::collective, 0)) {
        if (exchange.position >= position) break;
        const auto [history, other] =
            first_seen.try_emplace(exchange.position, sitter.history, &exchange).first->second;
        if (!pair_off(*sitter.history, exchange, *history, *other)) position = exchange.position;
      }
    }
    if (position == UINT64_MAX) return false;
    Parting& parting = partings_.emplace_back(parting_in(circle, Parting::Stage::collective, position));
    parting.is_mismatch = true;
    for (const Sitter& sitter : circle.sitters) {
      const bool has_entered = sitter.seat->count(Way::collective, 0) >= position;
      (has_entered ? parting.entered : parting.absent).push_back(step_of(sitter, Way::collective, 0, position));
    }
    return true;
  }

  // A rank that comes after another has given up is as good as absent. Only one clock can show that it did.
  static uint64_t collectives_in_time(const Sitter& sitter, const RankHistory* quitter) {
    const uint64_t count = sitter.seat->count(Way::collective, 0);
    if (quitter == nullptr || quitter == sitter.history) return count;
    const Time skew = quitter->peer().shares_clock_with(sitter.history->peer()) ? 0 : kSecond;
    const uint64_t deadline = quitter->peer().wall_time(quitter->gave_up) + skew;
    for (const Exchange& exchange : sitter.seat->kept(Way::collective, 0)) {
      if (sitter.history->peer().wall_time(exchange.time) > deadline) return exchange.position - 1;
    }
    return count;
  }

  static const RankHistory* first_to_give_up(const Circle& circle) {
    const RankHistory* first = nullptr;
    const auto when = [](const RankHistory* it) { return it->peer().wall_time(it->gave_up); };
    for (const Sitter& sitter : circle.sitters) {
      const RankHistory* history = sitter.history;
      if (history->gave_up > sitter.seat->begun.time && (first == nullptr || when(history) < when(first)))
        first = history;
    }
    return first;
  }

  // A collective that has no root finishes only when every rank has entered it, whatever their traces say.
  static uint64_t entered_by_all(const Circle& circle) {
    uint64_t position = 0;
    for (const Sitter& sitter : circle.sitters) {
      for (const Exchange& exchange : sitter.seat->kept(Way::collective, 0) | std::views::reverse) {
        if (!sitter.has_finished(exchange) || sitter.history->function(exchange).has_root) continue;
        position = std::max(position, exchange.position);
        break;
      }
    }
    return position;
  }

  void find_absence_from_collective(const Circle& circle) {
    const RankHistory* quitter = first_to_give_up(circle);
    std::vector<uint64_t> counts;
    for (const Sitter& sitter : circle.sitters) counts.push_back(collectives_in_time(sitter, quitter));
    const uint64_t fewest = std::ranges::min(counts);
    const uint64_t common = std::max(fewest, entered_by_all(circle));
    Parting parting = parting_in(circle, Parting::Stage::collective, common + 1);
    parting.is_doubtful = common > fewest;
    for (size_t i = 0; i < counts.size(); ++i) {
      (counts[i] > common ? parting.entered : parting.absent)
          .push_back(step_of(circle.sitters[i], Way::collective, 0, common + 1));
    }
    add_absence(std::move(parting));
  }

  void find_crossed_queues() {
    const std::map<const Seat*, uint64_t> reached = collectives_reached_in_order(*histories_);
    for (const auto& [key, circle] : circles_) {
      uint64_t common = UINT64_MAX;
      for (const Sitter& sitter : circle.sitters) {
        if (reached.contains(sitter.seat)) common = std::min(common, reached.at(sitter.seat));
      }
      if (common == UINT64_MAX || !is_comparable(circle)) continue;
      Parting parting = parting_in(circle, Parting::Stage::collective, common + 1);
      parting.is_queued = true;
      for (const Sitter& sitter : circle.sitters) {
        if (reached.contains(sitter.seat) && reached.at(sitter.seat) == common) {
          parting.absent.push_back({sitter.history, sitter.seat->job_rank});
        } else {
          parting.entered.push_back(step_of(sitter, Way::collective, 0, common + 1));
        }
      }
      add_absence(std::move(parting));
    }
  }

  bool find_transfer_mismatch(const Circle& circle, const Sitter& sender, const Sitter& receiver) {
    for (const Exchange& sent : sender.seat->kept(Way::send, receiver.rank)) {
      const Exchange* received = receiver.seat->exchange_at(Way::receive, sender.rank, sent.position);
      if (received == nullptr || pair_off(*sender.history, sent, *receiver.history, *received)) continue;
      partings_.push_back({.stage = Parting::Stage::transfer,
                           .is_mismatch = true,
                           .position = sent.position,
                           .ranks = circle.ranks,
                           .entered = {step_of(sender, Way::send, receiver.rank, sent.position),
                                       step_of(receiver, Way::receive, sender.rank, sent.position)}});
      return true;
    }
    return false;
  }

  // All who wait for one rank make one parting.
  void compare_transfers(const Circle& circle) {
    std::unordered_map<int, const Sitter*> by_rank;
    for (const Sitter& sitter : circle.sitters) {
      if (sitter.rank >= 0) by_rank[sitter.rank] = &sitter;
    }
    std::map<int, Parting> by_absent_rank;
    for (const Sitter& sitter : circle.sitters) {
      for (const format::Channel& channel : sitter.seat->channels) {
        if (channel.way == Way::collective || !by_rank.contains(channel.peer)) continue;
        const Sitter& peer = *by_rank[channel.peer];
        if (channel.way == Way::send && find_transfer_mismatch(circle, sitter, peer)) return;
        const uint64_t answered = peer.seat->count(channel.way == Way::send ? Way::receive : Way::send, sitter.rank);
        if (answered >= channel.count) continue;
        const Parting fresh{.stage = Parting::Stage::transfer,
                            .position = answered + 1,
                            .ranks = circle.ranks,
                            .absent = {{peer.history, peer.seat->job_rank}}};
        Parting& parting = by_absent_rank.try_emplace(peer.rank, fresh).first->second;
        parting.entered.push_back(step_of(sitter, channel.way, channel.peer, answered + 1));
      }
    }
    for (auto& [rank, parting] : by_absent_rank) add_absence(std::move(parting));
  }

  const std::vector<const RankHistory*>* histories_;
  std::map<uint64_t, Circle> circles_;
  std::vector<uint64_t> keys_;
  std::map<uint64_t, std::vector<Sitter>> meetings_;
  std::vector<Parting> partings_;
};

}  // namespace

std::vector<Parting> find_partings(const std::vector<const RankHistory*>& histories) {
  return PartingSearch(histories).run();
}

}  // namespace cudatrace
