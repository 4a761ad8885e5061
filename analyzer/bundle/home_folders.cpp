#include "analyzer/bundle/home_folders.h"

#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kHomeParents[] = {"/home/", "/users/", "\\users\\"};
constexpr std::string_view kGroupFolders[] = {"local", "users", "people", "staff", "students"};
constexpr std::string_view kDomainEndings[] = {".com", ".org", ".net", ".edu", ".gov", ".local", ".lan", ".internal"};
constexpr size_t kLongestSpacedName = 64;

bool is_account_character(char c) { return is_file_name_character(c) || c == '@' || c == '%'; }
bool starts_with_separator(std::string_view text) { return text.starts_with('/') || text.starts_with('\\'); }

// A machine that has joined a domain keeps that domain's users in a folder of its name.
bool holds_accounts(std::string_view folder) {
  const bool is_in_capitals = std::ranges::any_of(folder, is_capital) && std::ranges::none_of(folder, is_small_letter);
  const auto is_ending = [&](std::string_view ending) { return folder.ends_with(ending); };
  return is_in_capitals || is_one_of(kGroupFolders, folder) ||
         (!contains(folder, "@") && std::ranges::any_of(kDomainEndings, is_ending));
}

// Windows names the folder after the person, spaces included.
std::string_view account_at_start(std::string_view text, bool is_one_path) {
  const std::string_view word = leading(text, is_account_character);
  const std::string_view words = leading(text.substr(0, kLongestSpacedName),
                                         [](char c) { return is_account_character(c) || c == ' ' || c == '\''; });
  const std::string_view last = words.substr(words.rfind(' ') + 1);
  if (word.empty() || last.empty() || words.size() <= word.size()) return word;
  const bool ends_as_surname = is_capital(last.front()) || is_past_ascii(last.front());
  const bool is_whole_name = starts_with_separator(text.substr(words.size()))
                                 ? ends_as_surname || is_one_path
                                 : ends_as_surname && is_capital(word.front());
  return is_whole_name ? words.substr(0, words.find_last_not_of('\'') + 1) : word;
}

}  // namespace

std::string_view home_folder_at_start(std::string_view text, bool is_one_path) {
  if (!starts_with_separator(text)) return {};
  for (const std::string_view parent : kHomeParents) {
    if (lower_case(text.substr(0, parent.size())) != parent) continue;
    std::string_view name = account_at_start(text.substr(parent.size()), is_one_path);
    if (name.empty()) return {};
    size_t end = parent.size() + name.size();
    while (holds_accounts(name) && starts_with_separator(text.substr(end))) {
      name = account_at_start(text.substr(end + 1), is_one_path);
      const bool is_file = contains(name, ".") && !starts_with_separator(text.substr(end + 1 + name.size()));
      if (name.empty() || is_file) break;
      end += 1 + name.size();
    }
    return text.substr(0, end);
  }
  return {};
}

}  // namespace cudatrace
