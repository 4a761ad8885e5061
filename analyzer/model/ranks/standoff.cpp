#include "analyzer/model/ranks/standoff.h"

#include <algorithm>
#include <set>

namespace cudatrace {
namespace {

constexpr Time kShortestTimeout = kSecond;

uint64_t wall_time_of(const RankStep& step, Time time) { return step.history->peer().wall_time(time); }

Time time_between(uint64_t from, uint64_t to) { return to > from ? to - from : 0; }

// The traces of a live job are read one after another, so an absence counts only up to the moment when it was read.
Time time_waited(const Parting& parting) {
  uint64_t absent_until = 0;
  for (const RankStep& step : parting.absent) {
    const bool may_yet_come =
        step.history->peer().running && step.history->own_error == nullptr && step.history->gave_up == 0;
    absent_until = std::max(absent_until, may_yet_come ? wall_time_of(step, step.history->seen_until) : kEndOfTime);
  }
  if (parting.is_mismatch) absent_until = kEndOfTime;
  Time longest = 0;
  for (const RankStep& step : parting.entered) {
    if (step.waiting_since == 0) continue;
    const uint64_t until = std::min(absent_until, wall_time_of(step, step.history->seen_until));
    longest = std::max(longest, time_between(wall_time_of(step, step.waiting_since), until));
  }
  return longest;
}

bool was_given_up(const Parting& parting) {
  return std::ranges::any_of(parting.entered, [](const RankStep& step) {
    return step.waiting_since != 0 && step.history->gave_up >= step.waiting_since;
  });
}

// A kill leaves no time in a trace, so a wait that ends in one may have been of any length.
bool was_killed_waiting(const Parting& parting) {
  return !parting.is_doubtful && std::ranges::any_of(parting.entered, [](const RankStep& step) {
    const RankHistory& history = *step.history;
    const std::optional<LastWords>& end_of_command = history.peer().endings.last_words;
    const bool was_short = end_of_command && time_between(step.waiting_since, end_of_command->time) < kLongWaitForRank;
    return step.waiting_since != 0 && history.ending.is(Ending::State::unseen) && !history.open_call.empty() &&
           !was_short;
  });
}

// How the absent rank ended, if it did so by itself and before any of those who wait for it.
std::optional<Whereabouts> early_end(const RankStep& absent, const Parting& parting) {
  using enum Ending::State;
  const RankHistory& history = *absent.history;
  const Raised* error = history.own_error;
  if (history.gave_up != 0 || (error != nullptr && error->type == "KeyboardInterrupt")) return std::nullopt;
  const bool has_died =
      error != nullptr || history.ending.is(failed) || history.ending.is(crashed) || history.ending.is(aborted);
  if (!has_died && !history.ending.is(clean)) return std::nullopt;
  const uint64_t end = wall_time_of(absent, error != nullptr ? error->time : history.ending.time);
  const bool is_first = std::ranges::none_of(parting.entered, [&](const RankStep& step) {
    return !step.history->ending.is(unseen) && wall_time_of(step, step.history->seen_until) < end;
  });
  return is_first ? std::optional(has_died ? Whereabouts::died : Whereabouts::exited) : std::nullopt;
}

bool is_a_hang(const Parting& parting) {
  const Time waited = time_waited(parting);
  const auto has_left = [&](const RankStep& step) { return early_end(step, parting).has_value(); };
  return waited >= kLongWaitForRank ||
         (was_given_up(parting) && (waited >= kShortestTimeout || std::ranges::any_of(parting.absent, has_left)));
}

// The others were stopped soon after a rank had died, as a launcher does.
bool follows_a_death(const Parting& parting) {
  const auto has_died = [&](const RankStep& step) { return early_end(step, parting) == Whereabouts::died; };
  const auto is_inside_call = [](const RankStep& step) {
    return step.waiting_since != 0 && !step.history->open_call.empty();
  };
  return std::ranges::any_of(parting.entered, is_inside_call) && std::ranges::any_of(parting.absent, has_died);
}

uint64_t first_entry(const Parting& parting) {
  uint64_t first = kEndOfTime;
  for (const RankStep& step : parting.entered) {
    const Time time = step.exchange ? step.exchange->time : step.waiting_since;
    if (time != 0) first = std::min(first, wall_time_of(step, time));
  }
  return first;
}

// An exchange is asynchronous, so a rank that has issued one is held up only if it then waited.
void note_blocked_ranks(Standoff& standoff) {
  for (size_t i = 0; i < standoff.partings.size(); ++i) {
    for (const RankStep& step : standoff.partings[i].entered) {
      const bool has_waited = !step.history->open_call.empty() || step.history->gave_up != 0;
      if (step.waiting_since != 0 && has_waited) standoff.blocked_at.try_emplace({step.history, step.rank}, i);
    }
  }
}

// Goes from each absent rank to the parting at which that one waits, until a rank is free or the path closes on itself.
void follow_waits(Standoff& standoff) {
  const auto is_blocked = [&](const RankStep& step) { return standoff.whereabouts(step) == Whereabouts::blocked; };
  for (std::set<size_t> seen; seen.insert(standoff.root_index).second;) {
    const std::vector<RankStep>& absent = standoff.root().absent;
    if (standoff.root().is_mismatch || !std::ranges::all_of(absent, is_blocked)) return;
    standoff.root_index = standoff.blocked_at.at({absent.front().history, absent.front().rank});
  }
}

}  // namespace

const Parting* Standoff::where_blocked(const RankStep& rank) const {
  const size_t* index = find_id(blocked_at, {rank.history, rank.rank});
  return index != nullptr ? &partings.at(*index) : nullptr;
}

Whereabouts Standoff::whereabouts(const RankStep& absent) const {
  return early_end(absent, root())
      .value_or(where_blocked(absent) != nullptr ? Whereabouts::blocked : Whereabouts::elsewhere);
}

std::optional<Standoff> find_standoff(const std::vector<const RankHistory*>& histories) {
  std::vector<Parting> found = find_partings(histories);
  std::multimap<std::pair<bool, uint64_t>, Parting*> in_order;
  for (Parting& parting : found) in_order.emplace(std::pair(!parting.is_mismatch, first_entry(parting)), &parting);
  Standoff standoff;
  for (const auto& [order, parting] : in_order) standoff.partings.push_back(std::move(*parting));

  const std::vector<Parting>& partings = standoff.partings;
  auto start = std::ranges::find_if(partings, is_a_hang);
  standoff.is_hang = start != partings.end();
  if (!partings.empty() && partings.front().is_mismatch) start = partings.begin();
  if (start == partings.end()) start = std::ranges::find_if(partings, follows_a_death);
  if (start == partings.end()) start = std::ranges::find_if(partings, was_killed_waiting);
  const auto ended_well = [](const RankHistory* history) {
    return history->ending.is(Ending::State::clean) && history->gave_up == 0;
  };
  if (start == partings.end() || (!start->is_mismatch && std::ranges::all_of(histories, ended_well)))
    return std::nullopt;

  standoff.root_index = start - partings.begin();
  note_blocked_ranks(standoff);
  follow_waits(standoff);
  standoff.waited = time_waited(standoff.root());
  return standoff;
}

}  // namespace cudatrace
