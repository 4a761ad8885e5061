#include "analyzer/bundle/bundle.h"

#include <set>

#include "analyzer/bundle/packing.h"
#include "analyzer/bundle/zip.h"
#include "analyzer/inputs/archives.h"
#include "analyzer/judge/diagnose.h"
#include "analyzer/model/process/stacks.h"
#include "analyzer/render/phrases.h"
#include "analyzer/render/render.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/terminal.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kBundleFolder = "cudatrace-bundle/";
constexpr std::string_view kReportName = "report.txt";
// Of the size limit, for the report and the manifest's notes.
constexpr uint64_t kReservedShare = 50;
// Beyond those that today's rules asked for, so that `diff` and a later release have names too.
constexpr size_t kSpareStacks = 64;

std::vector<TraceInput> sources_of(const std::vector<TraceInput>& inputs, const Report& report) {
  std::map<std::string_view, const TraceInput*> by_name;
  for (const TraceInput& input : inputs) by_name[input.name] = &input;
  std::vector<TraceInput> sources;
  sources.reserve(report.processes.size());
  for (const ProcessSummary& process : report.processes) sources.push_back(*by_name.at(process.trace_file));
  return sources;
}

void resolve_latest_stacks(const Trace& trace, Symbolizer& symbolizer) {
  const Stacks stacks(trace, symbolizer);
  std::set<Id> resolved;
  for (auto call = trace.calls.rbegin(); call != trace.calls.rend() && resolved.size() < kSpareStacks; ++call) {
    if (resolved.insert(call->stack).second) stacks.whole(call->stack);
  }
}

void redact_symbols(std::vector<ResolvedBinary>& symbols, const Redactor& redactor) {
  for (ResolvedBinary& resolved : symbols) {
    resolved.binary.path = redactor.text(resolved.binary.path, TextKind::path);
    for (auto& [address, stack] : resolved.frames) {
      for (Frame& frame : stack) {
        frame.function = redactor.text(frame.function, TextKind::identifier);
        frame.file = redactor.text(frame.file, TextKind::path);
      }
    }
  }
}

// What an earlier bundle left out is still left out.
void inherit_omissions(const std::vector<TraceInput>& sources, const Redactor& redactor, Manifest& manifest) {
  std::set<const Manifest*> seen;
  for (const TraceInput& source : sources) {
    if (!source.bundle || !seen.insert(source.bundle.get()).second) continue;
    std::ranges::copy(source.bundle->omitted_ranks, std::back_inserter(manifest.omitted_ranks));
    for (const std::string& note : source.bundle->notes) {
      manifest.notes.push_back(manifest.redacted ? redactor.text(note, TextKind::prose) : note);
    }
  }
}

std::string verdicts_in(const Report& report) {
  std::set<std::string> verdicts;
  for (const Finding& finding : report.findings) {
    verdicts.insert(
        fmt::format("{} {}[{}]", name_of(finding.confidence), name_of(finding.severity), cause_id(finding.cause)));
  }
  return verdicts.empty() ? "no finding" : joined({verdicts.begin(), verdicts.end()}, ", ");
}

// A bundle before it is zipped, with the report that its reader will get.
struct Draft {
  Manifest manifest;
  std::vector<TraceInput> traces;
  Report report;
};

class Drafter {
 public:
  Drafter(const std::vector<TraceInput>& sources, const Report& report, const Symbolizer& symbolizer,
          const BundleOptions& options)
      : sources_(&sources), report_(&report), symbolizer_(&symbolizer), options_(&options), quotations_(report) {}

  // A name may also be a word that a rule reads, as "error" is in a log. Where removing it changes a verdict, that name
  // alone is left in as few places as will do.
  Draft faithful_draft(const Redactor& redactor) const {
    Draft strict = draft(redactor);
    const std::vector<std::string> names = redactor.wordlike_names();
    if (is_faithful(strict) || !options_->redact || names.empty()) return strict;
    Redactor sparing = redactor;
    for (const std::string& name : names) sparing.set_scope(name, NameScope::nowhere_else);
    if (!is_faithful(draft(sparing))) return strict;
    for (const std::string& name : names) {
      for (const NameScope scope : {NameScope::everywhere, NameScope::paths, NameScope::nowhere_else}) {
        sparing.set_scope(name, scope);
        if (scope == NameScope::nowhere_else || is_faithful(draft(sparing))) break;
      }
    }
    Draft spared = draft(sparing);
    add_note(spared, "A user's or a host's name is also a word that the diagnosis reads, and stays where it is one.");
    return spared;
  }

  bool is_faithful(const Draft& draft) const { return verdicts_in(draft.report) == verdicts_in(*report_); }

  static void add_note(Draft& draft, const std::string& note) {
    draft.manifest.notes.push_back(note);
    draft.report.blind_spots.push_back(note);
  }

 private:
  Draft draft(const Redactor& redactor) const {
    const BundleOptions& options = *options_;
    Manifest manifest{.written_by = options.written_by, .redacted = options.redact, .symbols = symbolizer_->resolved()};
    if (options.redact) redact_symbols(manifest.symbols, redactor);
    inherit_omissions(*sources_, redactor, manifest);
    const uint64_t taken =
        options.size_limit / kReservedShare + zipped_size(std::string(kManifestName), write_manifest(manifest));
    PackedJob job = pack_job(*sources_, *report_,
                             {.redactor = options.redact ? &redactor : nullptr,
                              .quotations = &quotations_,
                              .messages = options.messages,
                              .images = options.images},
                             excess(options.size_limit, taken));
    manifest.images = job.has_images;
    manifest.message_lines = job.message_lines;
    std::ranges::copy(job.notes, std::back_inserter(manifest.notes));
    std::ranges::copy(job.omitted_ranks, std::back_inserter(manifest.omitted_ranks));
    std::ranges::transform(job.traces, std::back_inserter(manifest.traces), &TraceInput::name);

    const auto shared = std::make_shared<const Manifest>(manifest);
    for (TraceInput& trace : job.traces) {
      set_bundle(trace, shared);
      trace.named = true;
    }
    Symbolizer readers;
    Report report = diagnose(job.traces, readers);
    return {std::move(manifest), std::move(job.traces), std::move(report)};
  }

  const std::vector<TraceInput>* sources_;
  const Report* report_;
  const Symbolizer* symbolizer_;
  const BundleOptions* options_;
  Quotations quotations_;
};

}  // namespace

Bundle make_bundle(const std::vector<TraceInput>& inputs, const Report& report, Symbolizer& symbolizer,
                   const BundleOptions& options) {
  const std::vector<TraceInput> sources = sources_of(inputs, report);
  Redactor learned;
  const Redactor* redactor = options.redact ? &learned : nullptr;
  for (ProgressBar progress("Resolving symbols", sources.size()); const TraceInput& source : sources) {
    const Trace trace(source.name, source.read());
    learned.learn(trace);
    resolve_latest_stacks(trace, symbolizer);
    progress.advance();
  }
  const Drafter drafter(sources, report, symbolizer, options);
  Draft draft = drafter.faithful_draft(learned);
  if (const size_t others = inputs.size() - sources.size(); others != 0) {
    Drafter::add_note(
        draft, fmt::format("The bundle leaves out {} from earlier runs or beyond reading.", counted(others, "trace")));
  }
  if (!drafter.is_faithful(draft)) {
    Drafter::add_note(draft, fmt::format("Before it was bundled, the trace gave: {}.", verdicts_in(report)));
  }

  const ProcessSummary& first = report.processes.front();
  Bundle bundle{.file_name = fmt::format("cudatrace-{}-{}.zip",
                                         program_label(first.command.empty() ? "" : first.command.front(), redactor),
                                         first.pid)};
  ZipWriter zip;
  const auto add = [&](std::string_view name, Bytes bytes) {
    zip.add(std::string(kBundleFolder).append(name), bytes);
    bundle.members.push_back({std::string(name), bytes.size()});
  };
  add(kManifestName, write_manifest(draft.manifest));
  add(kReportName, shortened(render(draft.report, Format::text), options.size_limit / kReservedShare / 2));
  for (const TraceInput& trace : draft.traces) add(trace.name, trace.read());
  bundle.zip = zip.finish();
  bundle.manifest = std::move(draft.manifest);
  return bundle;
}

}  // namespace cudatrace
