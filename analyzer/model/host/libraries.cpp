#include "analyzer/model/host/libraries.h"

#include <fmt/core.h>

#include "analyzer/model/process/failure.h"
#include "analyzer/support/text.h"

namespace cudatrace {

std::vector<const Binary*> libraries_named(const Process& process, std::string_view prefix) {
  std::vector<const Binary*> found;
  for (const auto& [id, binary] : process.trace().binaries) {
    if (base_name(binary.path).starts_with(prefix)) found.push_back(&binary);
  }
  return found;
}

const Binary* loaded_library(const Process& process, std::string_view prefix) {
  const std::vector<const Binary*> found = libraries_named(process, prefix);
  return found.empty() ? nullptr : found.front();
}

std::string_view binary_path(const Binary& binary) {
  return binary.path.starts_with('/') || binary.real_path.empty() ? binary.path : binary.real_path;
}

std::string_view folder_of_library(std::string_view path) { return path.substr(0, path.rfind('/')); }

std::string_view version_of_file(const Binary& binary) {
  const std::string_view file = base_name(binary.real_path);
  const size_t suffix = file.find(".so.");
  return suffix == std::string_view::npos ? "" : file.substr(suffix + 4);
}

std::optional<std::string_view> pip_package_of(const Process& process, const Binary& binary) {
  return process.host_fact(fmt::format("package:{}", binary.id));
}

}  // namespace cudatrace
