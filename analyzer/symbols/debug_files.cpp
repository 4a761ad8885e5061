#include "analyzer/symbols/debug_files.h"

#include <filesystem>

#include "analyzer/support/error.h"

namespace cudatrace {
namespace {

std::multimap<std::string, std::string> paths_by_build_id(const std::vector<std::string>& folders) {
  namespace fs = std::filesystem;
  std::multimap<std::string, std::string> paths;
  for (const std::string& folder : folders) {
    std::error_code error;
    fs::recursive_directory_iterator entry(folder, fs::directory_options::skip_permission_denied, error);
    for (; !error && entry != fs::end(entry); entry.increment(error)) {
      if (const auto file = ElfFile::open(entry->path())) paths.emplace(file->build_id(), entry->path());
    }
  }
  return paths;
}

}  // namespace

DebugFiles::DebugFiles(std::vector<std::string> folders) : folders_(std::move(folders)) {
  for (const std::string& folder : folders_) {
    std::error_code error;
    if (!std::filesystem::is_directory(folder, error)) {
      throw InputError("{} is not a folder; --symbols takes a folder that holds debug files", folder);
    }
  }
}

std::vector<std::unique_ptr<ElfFile>> DebugFiles::given(const std::string& build_id) {
  std::vector<std::unique_ptr<ElfFile>> files;
  if (build_id.empty()) return files;
  if (!paths_) paths_ = paths_by_build_id(folders_);
  for (auto [entry, end] = paths_->equal_range(build_id); entry != end; ++entry) {
    if (auto file = ElfFile::open(entry->second)) files.push_back(std::move(file));
  }
  return files;
}

std::unique_ptr<ElfFile> DebugFiles::installed(const std::string& build_id) {
  if (build_id.size() < 3 || build_id.find_first_not_of("0123456789abcdef") != std::string::npos) return nullptr;
  auto file =
      ElfFile::open(fmt::format("/usr/lib/debug/.build-id/{}/{}.debug", build_id.substr(0, 2), build_id.substr(2)));
  return file && file->build_id() == build_id ? std::move(file) : nullptr;
}

}  // namespace cudatrace
