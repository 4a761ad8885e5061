#include "analyzer/judge/ending_summary.h"

#include <algorithm>

#include "analyzer/causes/phrases.h"
#include "analyzer/model/host/load_failures.h"

namespace cudatrace {
namespace {

constexpr size_t kLastLinesQuoted = 4;

// A worker's exception arrives as a heading, the worker's traceback, and then the line that says what happened.
std::string_view gist_of(const Raised& raised) {
  const std::vector<std::string_view> lines = lines_of_text(raised.message);
  if (lines.empty()) return "";
  const bool quotes_traceback =
      std::ranges::any_of(lines, [](std::string_view line) { return line.ends_with("(most recent call last):"); });
  return quotes_traceback ? lines.back() : lines.front();
}

std::string exception_line(const Raised& raised, std::string_view line) {
  if (raised.type.empty() || line.empty() || line == raised.type) return std::string(line.empty() ? raised.type : line);
  return fmt::format("{}: {}", raised.type, line);
}

EndingSummary::Kind kind_of(const Ending& ending) {
  using enum EndingSummary::Kind;
  if (ending.exception() != nullptr) return exception;
  if (ending.raised != nullptr && ending.raised->front().kind == Raised::Kind::assertion) return assertion;
  if (ending.is(Ending::State::aborted)) return abort;
  if (ending.is(Ending::State::crashed)) return crash;
  return ending.is(Ending::State::killed) ? kill : status;
}

std::string_view whose(const Raised& raised) {
  if (raised.scope == Raised::Scope::process) return "The program";
  return raised.scope == Raised::Scope::thread ? "Its thread" : "Its task or cell";
}

}  // namespace

std::optional<EndingSummary> summarize_ending(const Process& process) {
  const Ending ending = own_ending(process.job(), process.peer());
  if (!ending.went_badly() || (ending.is(Ending::State::unseen) && ending.raised == nullptr)) return std::nullopt;
  EndingSummary summary{
      .kind = kind_of(ending), .status = ending.code, .wall_time_ns = process.peer().wall_time(ending.time)};
  if (ending.raised != nullptr) {
    for (const Raised& raised : *ending.raised) {
      summary.raised.push_back({raised.type, std::string(gist_of(raised)), process.stack(raised.stack)});
      if (raised.chain == Raised::Chain::sibling) summary.raised.back().label = "and";
      if (raised.chain == Raised::Chain::group) summary.raised.back().label = "within";
    }
  }
  // An exception's own traceback is what the last lines would hold.
  if (ending.exception() != nullptr || summary.kind == EndingSummary::Kind::assertion) return summary;
  const std::vector<std::string_view> lines = lines_of_text(ending.stderr_tail);
  summary.stderr_tail.assign(lines.end() - static_cast<ptrdiff_t>(std::min(lines.size(), kLastLinesQuoted)),
                             lines.end());
  if (!was_under_run(process.job())) summary.rerun = fmt::format("cudatrace run -- {}", command_line(process));
  return summary;
}

void show_link(Diagnosis& diagnosis, const Link& link, const Incident& incident, const Aftermath& after) {
  const auto* load = incident.first->as<LoadFailure>();
  if (load != nullptr && link.line == load->message) return;
  if (link.raised != nullptr) {
    diagnosis.because("{} ended with:", whose(*link.raised)).rows = {{exception_line(*link.raised, link.line)}};
  } else if (!link.line.empty()) {
    diagnosis.because("The program printed:").rows = {{std::string(link.line)}};
  }
  if (link.kind == Link::Kind::unread_slot) {
    diagnosis.because(
        "The program went on, then failed straight after a later launch. An error stays in CUDA's last-error slot "
        "until cudaGetLastError reads it, so the check after that launch probably returned this one.");
  } else if (link.confidence != Confidence::proven && link.raised != nullptr) {
    diagnosis.because("That exception fits this failure, but the trace does not prove that it is about it.");
  } else if (link.confidence != Confidence::proven && diagnosis.confidence == Confidence::likely) {
    const Time waited = after.ending().time - std::min(after.ending().time, incident.last->end);
    const std::string when =
        after.ended_soon_after(*incident.last) ? "" : fmt::format(", {} s later", waited / kSecond);
    diagnosis.because(
        "The program did little else with CUDA before it ended{}, but nothing shows that it ended on this.", when);
  }
}

}  // namespace cudatrace
