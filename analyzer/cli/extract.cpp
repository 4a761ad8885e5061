#include <fmt/core.h>

#include <filesystem>

#include "analyzer/cli/verbs.h"
#include "analyzer/extract/recorded_files.h"
#include "analyzer/inputs/inputs.h"
#include "analyzer/support/file.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

void warn_of_extraction(std::string_view warning) { fmt::print(stderr, "cudatrace: {}\n", printable(warning)); }

void write_extracted(const std::filesystem::path& path, Bytes bytes) {
  std::error_code error;
  std::filesystem::create_directories(path.parent_path(), error);
  if (error) throw InputError("cannot make the folder {}: {}", path.parent_path().string(), error.message());
  write_file(path, bytes, NamedBy::cudatrace);
  fmt::print("{}\n", printable(path.string()));
}

}  // namespace

int run_extract(const ExtractArguments& arguments) {
  const std::vector<TraceInput> inputs = find_traces(arguments.traces);
  size_t traces = 0;
  size_t files = 0;
  const auto extract = [&](const Trace& trace) {
    std::filesystem::path folder = arguments.folder;
    if (inputs.size() > 1) folder /= fmt::format("{}-pid{}", ++traces, trace.process.pid);
    const auto write = [&](const std::string& name, Bytes bytes) {
      write_extracted(folder / name, bytes);
      ++files;
    };
    for (const std::string& warning : visit_recorded_files(trace, write)) warn_of_extraction(warning);
  };
  for_each_trace(inputs, extract, warn_of_extraction);
  if (files == 0) warn_of_extraction("the trace holds no device code and no log, so nothing was written");
  return kExitClean;
}

}  // namespace cudatrace
