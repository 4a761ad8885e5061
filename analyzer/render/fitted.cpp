#include "analyzer/render/fitted.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "analyzer/render/section.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

struct Room {
  size_t findings;
  size_t items;  // in any other list
  size_t frames;
  size_t text_bytes;
};

constexpr Room kShrinkingRooms[] = {{3, 6, 4, 400}, {2, 4, 3, 300}, {1, 3, 2, 300}, {1, 2, 1, 300},
                                    {1, 1, 1, 200}, {1, 0, 1, 200}, {1, 0, 0, 100}, {1, 0, 0, 30}};

class Shrinker {
 public:
  explicit Shrinker(const Room& room) : room_(room) {}

  void shrink(Report& report) const {
    while (report.findings.size() > room_.findings) report.findings.pop_back();
    for (Finding& finding : report.findings) shrink(finding);
    if (report.ending) shrink(*report.ending);
    if (report.stall) shrink(report.stall->stack);
    if (report.command) shrink(report.command->words);
    report.handled.clear();
    shrink(report.job_notes);
    shrink(report.blind_spots);
    shrink(report.now);
  }

  // Only JSON lists each process. Its indexes are renumbered.
  void shrink_processes(Report& report) const {
    std::vector<size_t> kept;
    const auto keep = [&](size_t& index) {
      if (std::ranges::count(kept, index) == 0) kept.push_back(index);
      index = std::ranges::find(kept, index) - kept.begin();
    };
    for (Finding& finding : report.findings) {
      keep_first(finding.processes, 1);
      std::ranges::for_each(finding.processes, keep);
    }
    if (report.ending && (kept.empty() || room_.items != 0)) {
      keep(report.ending->process);
    } else {
      report.ending.reset();
    }
    if (kept.empty() && !report.processes.empty()) kept.push_back(0);
    std::vector<ProcessSummary> processes;
    for (const size_t index : kept) {
      ProcessSummary& process = processes.emplace_back(report.processes.at(index));
      process.libraries.clear();
      process.unfinished.clear();
      keep_first(process.gpus, std::min<size_t>(room_.items, 1));
      shrink(process.command);
      shrink(process.pending_kernels);
      shrink(process.trace_file);
      shrink(process.host);
    }
    report.processes = std::move(processes);
  }

 private:
  void shrink(std::string& text) const { text = shortened(text, room_.text_bytes); }

  void shrink(Stack& stack) const {
    stack = from_program(stack);
    keep_first(stack, room_.frames);
    for (Frame& frame : stack) {
      for (std::string* text : {&frame.function, &frame.file, &frame.binary}) shrink(*text);
    }
  }

  template <class T>
  void shrink(std::vector<T>& list) const {
    keep_first(list, room_.items);
    for (T& element : list) shrink(element);
  }

  void shrink(Evidence& evidence) const {
    shrink(evidence.text);
    shrink(evidence.rows);
    shrink(evidence.stack);
  }

  // Half a command must not be pasted.
  void shrink(Fix& fix) const {
    shrink(fix.text);
    if (fix.command.size() > room_.text_bytes) fix.command.clear();
  }

  void shrink(Fact& fact) const {
    if (auto* text = std::get_if<std::string>(&fact.value)) shrink(*text);
  }

  void shrink(NamedSpan& span) const { shrink(span.name); }

  void shrink(Finding& finding) const {
    for (std::string* text : {&finding.summary, &finding.call, &finding.owner}) shrink(*text);
    shrink(finding.stack);
    shrink(finding.evidence);
    shrink(finding.facts);
    shrink(finding.spans);
    keep_first(finding.fixes, std::max<size_t>(room_.items, 1));
    for (Fix& fix : finding.fixes) shrink(fix);
  }

  void shrink(EndingSummary& ending) const {
    keep_first(ending.raised, 1);
    for (EndingSummary::Raised& raised : ending.raised) {
      shrink(raised.type);
      shrink(raised.message);
      shrink(raised.stack);
    }
    shrink(ending.stderr_tail);
    shrink(ending.notes);
  }

  void shrink(ThreadNow& thread) const { shrink(thread.stack); }

  void shrink(ProcessNow& process) const {
    std::erase_if(process.threads, [](const ThreadNow& thread) { return thread.is_idle_helper; });
    keep_first(process.command, 1);
    shrink(process.command);
    shrink(process.threads);
  }

  Room room_;
};

}  // namespace

std::string render_within(Report report, Format format, size_t limit) {
  using Json = nlohmann::ordered_json;
  // A scheduler acts on the verdict, which must stay that of the whole report.
  const Json verdict = format == Format::json ? Json::parse(render(report, format))["verdict"] : Json();
  const auto write = [&] {
    if (format != Format::json) return render(report, format);
    Json json = Json::parse(render(report, format));
    json["verdict"] = verdict;
    return json.dump(-1, ' ', true) + '\n';
  };
  std::string text = write();
  if (format == Format::html) return text;
  std::erase_if(report.now, [](const ProcessNow& process) {
    return std::ranges::all_of(process.threads, &ThreadNow::is_idle_helper);
  });
  for (const Room& room : kShrinkingRooms) {
    if (text.size() <= limit) return text;
    Shrinker(room).shrink(report);
    if (format == Format::json) Shrinker(room).shrink_processes(report);
    text = write();
  }
  return format == Format::json || text.size() <= limit ? text : shortened(text, limit - 1) + '\n';
}

}  // namespace cudatrace
