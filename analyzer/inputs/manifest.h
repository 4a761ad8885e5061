// What a bundle says beside its traces. docs/trace-format.md describes the file.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/support/bytes.h"
#include "analyzer/symbols/symbolizer.h"

namespace cudatrace {

inline constexpr std::string_view kManifestName = "manifest.json";
inline constexpr int kBundleVersion = 1;
inline constexpr uint64_t kMaxManifestSize = uint64_t{64} << 20;
inline constexpr uint64_t kMaxManifestValues = 2'000'000;

struct Manifest {
  std::string written_by;
  bool redacted = false;
  bool images = false;
  uint64_t message_lines = 0;       // of the program's own words
  std::vector<std::string> traces;  // file names
  std::vector<std::string> notes;   // what was left out; a report shows them as blind spots
  std::vector<int> omitted_ranks;   // they were recorded, so a report must not call them missing
  std::vector<ResolvedBinary> symbols;
};

std::string write_manifest(const Manifest& manifest);

// Nothing for some other program's manifest. Throws InputError, naming `name`, for a damaged or a newer one.
std::optional<Manifest> read_manifest(Bytes bytes, std::string_view name);

}  // namespace cudatrace
