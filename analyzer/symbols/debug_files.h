#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/symbols/elf_file.h"

namespace cudatrace {

// Finds debug files and unstripped copies by build ID.
class DebugFiles {
 public:
  // Throws InputError for a folder that does not exist.
  explicit DebugFiles(std::vector<std::string> folders);

  // From the user's folders, which are walked once, at the first call.
  std::vector<std::unique_ptr<ElfFile>> given(const std::string& build_id);

  // From the distribution's debug packages. Null when there is none.
  static std::unique_ptr<ElfFile> installed(const std::string& build_id);

 private:
  std::vector<std::string> folders_;
  std::optional<std::multimap<std::string, std::string>> paths_;  // by build ID
};

}  // namespace cudatrace
