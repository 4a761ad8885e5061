#include "analyzer/model/ranks/deadlock.h"

#include <algorithm>
#include <set>

namespace cudatrace {
namespace {

constexpr Time kShortestTimeout = kSecond;

uint64_t wall_time_of(const RankStep& step, Time time) { return step.history->peer().wall_time(time); }

Time time_between(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

// The traces of a live job are read one after another, so an absence counts only up to the moment when it was read.
Time time_waited(const Divergence& divergence) {
  uint64_t absent_until = 0;
  for (const RankStep& step : divergence.absent) {
    const bool may_yet_come =
        step.history->peer().running && step.history->own_error == nullptr && step.history->gave_up == 0;
    absent_until = std::max(absent_until, may_yet_come ? wall_time_of(step, step.history->seen_until) : kEndOfTime);
  }
  if (divergence.is_mismatch) absent_until = kEndOfTime;
  Time longest = 0;
  for (const RankStep& step : divergence.entered) {
    if (step.waiting_since == 0) continue;
    const uint64_t until = std::min(absent_until, wall_time_of(step, step.history->seen_until));
    longest = std::max(longest, time_between(wall_time_of(step, step.waiting_since), until));
  }
  return longest;
}

bool was_given_up(const Divergence& divergence) {
  return std::ranges::any_of(divergence.entered, [](const RankStep& step) {
    return step.waiting_since != 0 && step.history->gave_up >= step.waiting_since;
  });
}

// A kill leaves no time in a trace, so a wait that ends in one may have been of any length.
bool was_killed_waiting(const Divergence& divergence) {
  return !divergence.is_doubtful && std::ranges::any_of(divergence.entered, [](const RankStep& step) {
    const RankHistory& history = *step.history;
    const std::optional<CommandEnd>& end_of_command = history.peer().endings.command_end;
    const bool was_short = end_of_command && time_between(step.waiting_since, end_of_command->time) < kLongWaitForRank;
    return step.waiting_since != 0 && history.ending.is(Ending::State::unseen) && !history.open_call.empty() &&
           !was_short;
  });
}

// How the absent rank ended, if it did so by itself and before any of those who wait for it.
std::optional<RankState> early_end(const RankStep& absent, const Divergence& divergence) {
  using enum Ending::State;
  const RankHistory& history = *absent.history;
  const Raised* error = history.own_error;
  if (history.gave_up != 0 || (error != nullptr && error->type == "KeyboardInterrupt")) return std::nullopt;
  const bool has_died =
      error != nullptr || history.ending.is(failed) || history.ending.is(crashed) || history.ending.is(aborted);
  if (!has_died && !history.ending.is(clean)) return std::nullopt;
  const uint64_t end = wall_time_of(absent, error != nullptr ? error->time : history.ending.time);
  const bool is_first = std::ranges::none_of(divergence.entered, [&](const RankStep& step) {
    return !step.history->ending.is(unseen) && wall_time_of(step, step.history->seen_until) < end;
  });
  return is_first ? std::optional(has_died ? RankState::died : RankState::exited) : std::nullopt;
}

bool is_a_hang(const Divergence& divergence) {
  const Time waited = time_waited(divergence);
  const auto has_left = [&](const RankStep& step) { return early_end(step, divergence).has_value(); };
  return waited >= kLongWaitForRank ||
         (was_given_up(divergence) && (waited >= kShortestTimeout || std::ranges::any_of(divergence.absent, has_left)));
}

// The others were stopped soon after a rank had died, as a launcher does.
bool follows_a_death(const Divergence& divergence) {
  const auto has_died = [&](const RankStep& step) { return early_end(step, divergence) == RankState::died; };
  const auto is_inside_call = [](const RankStep& step) {
    return step.waiting_since != 0 && !step.history->open_call.empty();
  };
  return std::ranges::any_of(divergence.entered, is_inside_call) && std::ranges::any_of(divergence.absent, has_died);
}

uint64_t first_entry(const Divergence& divergence) {
  uint64_t first = kEndOfTime;
  for (const RankStep& step : divergence.entered) {
    const Time time = step.operation ? step.operation->time : step.waiting_since;
    if (time != 0) first = std::min(first, wall_time_of(step, time));
  }
  return first;
}

// An operation is asynchronous, so a rank that has issued one is held up only if it then waited.
void note_blocked_ranks(Deadlock& deadlock) {
  for (size_t i = 0; i < deadlock.divergences.size(); ++i) {
    for (const RankStep& step : deadlock.divergences[i].entered) {
      const bool has_waited = !step.history->open_call.empty() || step.history->gave_up != 0;
      if (step.waiting_since != 0 && has_waited) deadlock.blocked_at.try_emplace({step.history, step.rank}, i);
    }
  }
}

// Goes from each absent rank to the divergence at which that one waits, until a rank is free or the path closes on
// itself.
void follow_waits(Deadlock& deadlock) {
  const auto is_blocked = [&](const RankStep& step) { return deadlock.state(step) == RankState::blocked; };
  for (std::set<size_t> seen; seen.insert(deadlock.root_index).second;) {
    const std::vector<RankStep>& absent = deadlock.root().absent;
    if (deadlock.root().is_mismatch || !std::ranges::all_of(absent, is_blocked)) return;
    deadlock.root_index = deadlock.blocked_at.at({absent.front().history, absent.front().rank});
  }
}

}  // namespace

const Divergence* Deadlock::where_blocked(const RankStep& rank) const {
  const size_t* index = find_id(blocked_at, {rank.history, rank.rank});
  return index != nullptr ? &divergences.at(*index) : nullptr;
}

RankState Deadlock::state(const RankStep& absent) const {
  return early_end(absent, root())
      .value_or(where_blocked(absent) != nullptr ? RankState::blocked : RankState::elsewhere);
}

std::optional<Deadlock> find_deadlock(const std::vector<const RankHistory*>& histories) {
  std::vector<Divergence> found = find_divergences(histories);
  std::multimap<std::pair<bool, uint64_t>, Divergence*> in_order;
  for (Divergence& divergence : found)
    in_order.emplace(std::pair(!divergence.is_mismatch, first_entry(divergence)), &divergence);
  Deadlock deadlock;
  for (const auto& [order, divergence] : in_order) deadlock.divergences.push_back(std::move(*divergence));

  const std::vector<Divergence>& divergences = deadlock.divergences;
  auto start = std::ranges::find_if(divergences, is_a_hang);
  deadlock.is_hang = start != divergences.end();
  if (!divergences.empty() && divergences.front().is_mismatch) start = divergences.begin();
  if (start == divergences.end()) start = std::ranges::find_if(divergences, follows_a_death);
  if (start == divergences.end()) start = std::ranges::find_if(divergences, was_killed_waiting);
  const auto ended_well = [](const RankHistory* history) {
    return history->ending.is(Ending::State::clean) && history->gave_up == 0;
  };
  if (start == divergences.end() || (!start->is_mismatch && std::ranges::all_of(histories, ended_well)))
    return std::nullopt;

  deadlock.root_index = start - divergences.begin();
  note_blocked_ranks(deadlock);
  follow_waits(deadlock);
  deadlock.waited = time_waited(deadlock.root());
  return deadlock;
}

}  // namespace cudatrace
