#include "analyzer/bundle/bundle.h"

#include "analyzer/bundle/draft.h"
#include "analyzer/bundle/packing.h"
#include "analyzer/bundle/zip.h"
#include "analyzer/render/render.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kBundleFolder = "cudatrace-bundle/";
constexpr std::string_view kReportName = "report.txt";
// Of the size limit, for the report and the manifest's notes.
constexpr uint64_t kReservedShare = 50;

Bundle zipped(Draft draft, uint64_t size_limit) {
  Bundle bundle;
  ZipWriter zip(draft.largest);
  const auto add = [&](std::string_view name, Bytes bytes) {
    zip.add(std::string(kBundleFolder).append(name), bytes);
    bundle.members.push_back({std::string(name), bytes.size()});
  };
  add(kManifestName, write_manifest(draft.manifest));
  add(kReportName, shortened(render(draft.report, Format::text), size_limit / kReservedShare / 2));
  for (const TraceInput& trace : draft.traces) add(trace.name, trace.read());
  bundle.zip = zip.finish();
  bundle.manifest = std::move(draft.manifest);
  return bundle;
}

}  // namespace

Bundle make_bundle(const std::vector<TraceInput>& inputs, const Report& report, Symbolizer& symbolizer,
                   const BundleOptions& options) {
  const Drafter drafter(inputs, report, symbolizer, options);
  uint64_t room = options.size_limit - options.size_limit / kReservedShare;
  Bundle bundle = zipped(drafter.draft(room), options.size_limit);
  // The sizes of large traces were only estimated. The drafter throws when too little room is left.
  while (bundle.zip.size() > options.size_limit) {
    room /= 2;
    bundle = zipped(drafter.draft(room), options.size_limit);
  }
  const ProcessSummary& first = report.processes.front();
  bundle.file_name =
      fmt::format("cudatrace-{}-{}.zip",
                  program_label(first.command.empty() ? "" : first.command.front(), drafter.redactor()), first.pid);
  return bundle;
}

}  // namespace cudatrace
