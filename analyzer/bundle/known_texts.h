// Finds, in a line that a program printed or raised, the parts that CUDA, the loader or a framework wrote.
#pragma once

#include <map>
#include <set>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

class KnownTexts {
 public:
  // The names and messages of CUDA's and its libraries' errors.
  KnownTexts();

  // Also the frameworks' messages, with their numbers, and device assertions.
  void add_frameworks();
  // It matches whole words outside paths, in any case and with any punctuation. # is a number, and % a size with its
  // unit.
  void add_phrase(std::string_view phrase);
  // It matches as it is, anywhere.
  void add_exact(std::string_view text);

  // Views into the line, by their starts. They may overlap.
  std::vector<std::string_view> parts_of(std::string_view line) const;

 private:
  std::map<char, std::set<std::string>> phrases_;  // in lower case, by their first character; '#' stands for any digit
  std::set<std::string> exact_;
  bool knows_frameworks_ = false;
};

}  // namespace cudatrace
