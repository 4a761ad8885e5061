#include "analyzer/render/now_section.h"

#include <fmt/core.h>

#include <algorithm>
#include <map>

#include "analyzer/render/phrases.h"
#include "analyzer/render/stack_rows.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

struct Place {
  const ThreadNow* first = nullptr;
  std::vector<uint32_t> pids;
  std::vector<int64_t> threads;
};

bool is_programs(const Frame& frame) { return frame.python || frame.role == FrameRole::program; }

// The library function that the thread is in; empty while it runs the program's own code.
std::string current_function(const Stack& stack) {
  if (std::string entry = runtime_entry(stack); !entry.empty()) return entry;
  const auto own = std::ranges::find_if(stack, is_programs);
  const auto named = std::find_if(stack.begin(), own, [](const Frame& frame) { return !frame.function.empty(); });
  return named != own ? short_name(named->function) : "";
}

std::string who_is_at(const Place& place, const Report& report, const Limits& limits) {
  std::vector<size_t> traced;
  std::vector<std::string> parts;
  for (const uint32_t pid : place.pids) {
    const auto found = std::ranges::find_if(report.processes, [&](const ProcessSummary& process) {
      return process.pid == pid && process.state == ProcessSummary::State::running;
    });
    if (found != report.processes.end()) traced.push_back(found - report.processes.begin());
    if (found == report.processes.end()) parts.push_back(fmt::format("pid {}", pid));
  }
  if (!traced.empty()) parts.push_back(name_processes(report, traced, limits.list_items));
  if (report.now.size() == 1) parts.clear();
  if (place.threads.size() == 1) {
    parts.push_back(fmt::format("thread {} ({})", place.first->thread, place.first->name));
  } else if (place.pids.size() == 1) {
    parts.push_back("threads " + number_ranges(place.threads, limits.list_items));
  }
  return joined(parts, ", ");
}

Paragraph place_item(const Place& place, const Report& report, const Limits& limits) {
  const ThreadNow& thread = *place.first;
  std::string text = who_is_at(place, report, limits);
  if (thread.is_stuck_in_kernel) text += ": in a system call that cannot be interrupted";
  if (thread.stack.empty() && !thread.is_stuck_in_kernel) text += ": its stack cannot be read without disturbing it";
  if (const std::string function = current_function(thread.stack); !function.empty()) text += ": in " + function;
  return {.text = std::move(text), .stack = limited_stack_rows(thread.stack, limits.stack_rows, limits)};
}

}  // namespace

Section now_section(const Report& report, const Limits& limits) {
  std::vector<Place> places;
  std::map<Rows, size_t> index;
  size_t helpers = 0;
  for (const ProcessNow& process : report.now) {
    for (const ThreadNow& thread : process.threads) {
      const bool is_telling = thread.thread == process.pid || thread.is_stuck_in_kernel || thread.stack.empty() ||
                              std::ranges::any_of(thread.stack, is_programs);
      helpers += limits.fold && !is_telling ? 1 : 0;
      if (limits.fold && !is_telling) continue;
      Rows shown = limited_stack_rows(thread.stack, SIZE_MAX, limits);
      shown.push_back({current_function(thread.stack)});
      const size_t at = index.try_emplace(std::move(shown), places.size()).first->second;
      Place& place = at < places.size() ? places[at] : places.emplace_back(Place{&thread});
      if (place.pids.empty() || place.pids.back() != process.pid) place.pids.push_back(process.pid);
      place.threads.push_back(thread.thread);
    }
  }
  // Main threads come first, and among them the odd one out.
  std::ranges::stable_sort(places, {}, [](const Place& place) {
    return std::pair(place.first->thread != place.pids.front(), place.pids.size());
  });
  Group items;
  for (const Place& place : places) items.push_back(place_item(place, report, limits));
  items = bounded_items(std::move(items), limits.list_items);
  if (helpers != 0) {
    items.push_back({.text = fmt::format("{} only the code of libraries (--all shows every thread).",
                                         counted(helpers, "other thread runs", "other threads run"))});
  }
  if (std::ranges::any_of(report.now, &ProcessNow::lacks_python_frames)) {
    items.push_back({.text = "There are no Python frames, because this version or build of Python cannot be read."});
  }
  return {.title = "Threads now", .groups = {items}};
}

Section untraced_section(const ProcessNow& process) {
  return {.tone = Tone::note,
          .tag = "note",
          .title = fmt::format("process {} has no trace, so only its stacks are known", process.pid),
          .groups = {{{.text = "To record its CUDA calls from now on:",
                       .command = fmt::format("cudatrace attach {}", process.pid)}}}};
}

}  // namespace cudatrace
