#include "analyzer/run/processes.h"

#include <dirent.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "analyzer/support/file.h"
#include "analyzer/support/text.h"

namespace cudatrace {

std::vector<int> numbered_entries(const std::string& folder) {
  std::vector<int> numbers;
  DIR* listing = opendir(folder.c_str());
  if (listing == nullptr) return numbers;
  while (const dirent* entry = readdir(listing)) {
    char* end = nullptr;
    const auto number = static_cast<int>(std::strtol(entry->d_name, &end, 10));
    if (*end == '\0') numbers.push_back(number);
  }
  closedir(listing);
  return numbers;
}

std::string process_file(pid_t pid, std::string_view name) {
  const Descriptor file(open(fmt::format("/proc/{}/{}", pid, name).c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  std::array<char, 4096> block;
  for (ssize_t count = 0; (count = read(file.number(), block.data(), block.size())) > 0;) {
    text.append(block.data(), count);
  }
  return text;
}

std::string process_field(pid_t pid, std::string_view name, std::string_view key) {
  const std::string text = process_file(pid, name);
  for (const std::string_view line : split(text, '\n')) {
    if (trimmed(line.substr(0, line.find(':'))) == key) return std::string(trimmed(line.substr(line.find(':') + 1)));
  }
  return {};
}

char process_state(pid_t pid) {
  const std::string status = process_file(pid, "stat");
  const size_t name_end = status.rfind(") ");  // The name may itself hold brackets.
  return name_end == std::string::npos ? 'Z' : status[name_end + 2];
}

bool was_started_with(pid_t pid, std::string_view setting) {
  const std::string environment = process_file(pid, "environ");
  return std::ranges::count(split(environment, '\0'), setting) != 0;
}

}  // namespace cudatrace
