#include "analyzer/bundle/bundle.h"

#include <fmt/core.h>
#include <unistd.h>

#include <span>

#include "analyzer/cli/verbs.h"
#include "analyzer/judge/diagnose.h"
#include "analyzer/support/file.h"
#include "analyzer/support/terminal.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

std::string contents_of(const Bundle& bundle, Messages messages) {
  constexpr size_t kMembersListed = 12;
  std::string text;
  for (const Bundle::Member& member :
       std::span(bundle.members).first(std::min(bundle.members.size(), kMembersListed))) {
    text += fmt::format("  {:>9}  {}\n", readable_size(member.size), member.name);
  }
  if (bundle.members.size() > kMembersListed) {
    text += fmt::format("  {:>9}  and {}\n", "", counted(bundle.members.size() - kMembersListed, "more trace"));
  }
  text += bundle.manifest.redacted
              ? "Removed: user and host names, home folders, GPU UUIDs, and all arguments but the plainly harmless.\n"
              : "Not redacted: it holds user and host names, paths, GPU UUIDs and whole command lines.\n";
  text +=
      bundle.manifest.images
          ? "It holds the recorded device code, sources and kernel arguments.\n"
          : "Of device code and sources it holds only headers, names and offending lines (--images adds the rest).\n";
  if (bundle.manifest.message_lines != 0) {
    text += fmt::format("It holds the {} of the program's own messages that its report quotes.\n",
                        counted(bundle.manifest.message_lines, "line"));
  } else if (messages != Messages::quoted) {
    text += "It holds none of the program's own messages (--messages adds the lines that the report quotes).\n";
  }
  for (const std::string& note : bundle.manifest.notes) text += printable(note) + "\n";
  return text;
}

Messages messages_wanted(const BundleArguments& arguments) {
  if (arguments.no_messages) return Messages::none;
  return arguments.messages || arguments.no_redact ? Messages::quoted : Messages::known;
}

}  // namespace

int run_bundle(const BundleArguments& arguments) {
  Symbolizer symbolizer(arguments.symbol_folders);
  const std::vector<TraceInput> inputs = find_traces(arguments.traces);
  refuse_to_overwrite(inputs, arguments.output);
  const Report report = [&] {
    ProgressBar progress("Reading traces", inputs.size());
    return diagnose(inputs, symbolizer, [&] { progress.advance(); });
  }();
  const Bundle bundle = make_bundle(inputs, report, symbolizer,
                                    {.images = arguments.images,
                                     .redact = !arguments.no_redact,
                                     .messages = messages_wanted(arguments),
                                     .written_by = "cudatrace " CUDATRACE_VERSION});
  const std::string path = arguments.output.empty() ? bundle.file_name : arguments.output;
  if (arguments.output.empty()) refuse_to_overwrite(inputs, path);
  const bool is_on_stdout = is_open_as(path, STDOUT_FILENO);
  write_file(path, bundle.zip, arguments.output.empty() ? NamedBy::cudatrace : NamedBy::user);
  fmt::print(is_on_stdout ? stderr : stdout, "{} ({}) holds:\n{}Nothing was uploaded.\n", printable(path),
             readable_size(bundle.zip.size()), contents_of(bundle, messages_wanted(arguments)));
  return kExitClean;
}

}  // namespace cudatrace
