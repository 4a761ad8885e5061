#include "analyzer/model/host/load_failures.h"

#include <algorithm>
#include <filesystem>

#include "analyzer/model/host/libraries.h"
#include "analyzer/model/host/library_packages.h"
#include "analyzer/model/host/startup.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

using LoadKind = LoadFailure::Kind;

// What follows `start`, up to `end` or the end of the text. Empty when `start` is absent.
std::string_view text_between(std::string_view text, std::string_view start, std::string_view end) {
  const size_t at = text.find(start);
  if (at == std::string_view::npos) return {};
  text.remove_prefix(at + start.size());
  return text.substr(0, text.find(end));
}

// NVIDIA's functions start with their library's name, but for those of the runtime and the driver.
bool is_symbol_of(std::string_view symbol, std::string_view library) {
  symbol.remove_prefix(std::min(symbol.find_first_not_of('_'), symbol.size()));
  const std::string_view stem = library_stem(library);
  if (stem == "libcuda") return symbol.size() > 2 && symbol.starts_with("cu") && symbol[2] >= 'A' && symbol[2] <= 'Z';
  return stem.starts_with("lib") && symbol.starts_with(stem == "libcudart" ? "cuda" : stem.substr(3));
}

// NVIDIA names the version of each symbol after its library's soname.
std::string_view provider_of(std::string_view symbol, std::string_view version, const LoadFailure& failure) {
  if (version.starts_with("lib") && contains(version, ".so")) return version;
  std::string_view best;
  for (const std::string_view needed : failure.needs) {
    if (is_symbol_of(symbol, needed) && needed.size() > best.size()) best = needed;  // cublasLt before cublas
  }
  return best;
}

// Each of glibc's messages starts with the file that it is about.
void read_loader_message(LoadFailure& failure) {
  const std::string_view message = failure.message;
  const std::string_view subject = message.substr(0, message.find(": "));
  const std::string_view problem = message.substr(subject.size());
  failure.library = subject;
  if (subject != failure.requested) failure.dependent = failure.requested;
  if (problem.starts_with(": cannot open shared object file")) {
    failure.kind = LoadKind::missing;
  } else if (problem.starts_with(": version `")) {
    failure.kind = LoadKind::outdated;
    failure.lacking = text_between(problem, "`", "'");
    failure.dependent = text_between(problem, "(required by ", ")");
  } else if (problem.starts_with(": undefined symbol: ") || problem.starts_with(": symbol ")) {
    // Before 2.30, glibc said "symbol NAME, version VERSION not defined in file" of a versioned one.
    const std::string_view symbol = text_between(problem, contains(problem, "symbol: ") ? "symbol: " : "symbol ", " ");
    failure.kind = LoadKind::outdated;
    failure.lacking = symbol.substr(0, symbol.find(','));
    failure.dependent = subject;
    failure.library = provider_of(failure.lacking, text_between(problem, " version ", " "), failure);
  }
}

bool is_file_named(const Binary& binary, std::string_view name) {
  return base_name(binary.path) == base_name(name) || binary.soname == base_name(name);
}

// A package may load what its plug-in lacked by its full path, and then try again.
bool was_made_good(const Process& process, const LoadFailure& failure) {
  return std::ranges::any_of(process.trace().binaries, [&](const auto& entry) {
    const Binary& binary = entry.second;
    if (!failure.is_plugin()) return is_file_named(binary, failure.requested);
    const bool came_later = binary.seen > failure.time;
    return came_later && (is_file_named(binary, failure.requested) ||
                          (failure.kind == LoadKind::missing && is_file_named(binary, failure.library)));
  });
}

std::filesystem::path plain_folder(std::string_view folder) {
  return (std::filesystem::path(folder) / "").lexically_normal();
}

// One that searches through names is content with any version.
bool has_other_version(const Process& process, const LoadFailure& failure) {
  return !failure.is_plugin() &&
         loaded_library(process, std::string(library_stem(failure.requested)) + ".so") != nullptr;
}

// CuPy, for one, tries to import a module for each optional library in every run.
bool was_only_an_extra(const Process& process, const LoadFailure& failure) {
  if (failure.kind != LoadFailure::Kind::missing || !is_optional_library(base_name(failure.library))) return false;
  const bool is_python_module = contains(failure.requested, ".cpython-") || contains(failure.requested, ".abi3.");
  return is_python_module || !cuda_never_started(process);
}

}  // namespace

bool LoadFailure::is_plugin() const {
  const bool has_nvidias_name =
      role_of({.binary = std::string(requested)}) == FrameRole::cuda_runtime || !nvidia_library_name(requested).empty();
  return !has_nvidias_name && (!needs.empty() || !dependent.empty());
}

std::vector<LoadFailure> load_failures(const Process& process) {
  constexpr size_t kMostFailures = 128;  // as many as the shim writes
  std::vector<LoadFailure> failures;
  for (const auto& record : process.trace().records<format::LoadFailure>()) {
    if (failures.size() == kMostFailures) break;
    LoadFailure& failure = failures.emplace_back(LoadFailure{record});
    failure.requested = record.items.text(ItemType::path);
    failure.message = record.items.text(ItemType::text);
    for (const std::string_view name : record.items.texts(ItemType::name)) {
      if (std::ranges::count(failure.needs, name) == 0) failure.needs.push_back(name);
    }
    read_loader_message(failure);
    const Binary* caller = process.binary_at(failure.caller);
    const FrameRole role = caller != nullptr ? role_of({.binary = std::string(caller->path)}) : FrameRole::program;
    failure.is_by_nvidia = role == FrameRole::cuda_runtime || role == FrameRole::cuda_library;
    failure.is_optional = has_other_version(process, failure) || was_only_an_extra(process, failure);
  }
  std::ranges::stable_sort(failures, {}, &LoadFailure::time);
  return failures;
}

std::vector<LoadFailure> unmet_loads(const Process& process) {
  const std::vector<LoadFailure> all = load_failures(process);
  std::vector<LoadFailure> unmet;
  for (const LoadFailure& failure : all) {
    const auto is_what_it_lacks = [&](const LoadFailure& other) {
      return other.is_plugin() && &other != &failure && base_name(other.requested) == failure.library;
    };
    const bool follows = failure.kind == LoadKind::missing && std::ranges::any_of(all, is_what_it_lacks);
    if (!follows && library_stem(failure.requested) != "libcuda" && !was_made_good(process, failure)) {
      unmet.push_back(failure);
    }
  }
  return unmet;
}

std::string_view library_stem(std::string_view path) { return base_name(path).substr(0, base_name(path).find(".so")); }

std::vector<std::string_view> copies_of(const Process& process, std::string_view library) {
  std::vector<std::string_view> copies;
  for (const auto& record : process.trace().records<format::LibraryCopies>()) {
    for (const std::string_view path : record.items.texts(ItemType::path)) {
      if (library_stem(path) == library_stem(library)) copies.push_back(path);
    }
  }
  return copies;
}

bool is_in_search_path(const Process& process, std::string_view file) {
  const auto is_its_folder = [folder = plain_folder(folder_of(file))](std::string_view entry) {
    return !entry.empty() && plain_folder(entry) == folder;
  };
  return std::ranges::any_of(split(process.variable("LD_LIBRARY_PATH", 0).value_or(""), ':'), is_its_folder);
}

// The loader reuses a library that is loaded, and otherwise tries LD_LIBRARY_PATH before a package's own folders.
std::string_view file_found_for(const Process& process, const LoadFailure& failure) {
  if (failure.library.empty() || contains(failure.library, "/")) return failure.library;
  for (const auto& [id, binary] : process.trace().binaries) {
    const bool was_loaded = binary.seen <= failure.time && (binary.unloaded == 0 || binary.unloaded > failure.time);
    if (was_loaded && is_file_named(binary, failure.library)) return binary_path(binary);
  }
  for (const std::string_view copy : copies_of(process, failure.library)) {
    if (base_name(copy) == failure.library && is_in_search_path(process, copy)) return copy;
  }
  return {};
}

}  // namespace cudatrace
