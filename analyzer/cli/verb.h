// A verb declares its options as data. Only command_line.cpp sees the parser, whose header is slow to compile.
#pragma once

#include <functional>
#include <string>
#include <variant>
#include <vector>

namespace cudatrace {

inline constexpr int kExitClean = 0;
inline constexpr int kExitErrorFound = 1;
inline constexpr int kExitBadInput = 2;

struct Option {
  std::string names;  // "-o,--output", or a capitalised word for a positional argument
  std::string help;
  std::variant<bool*, std::string*, std::vector<std::string>*> target;
  bool required = false;
  std::vector<std::string> choices;
  bool takes_rest = false;  // a command to run: the verb's own flags end at its first word, even with no `--`
};

struct Verb {
  std::string name;
  std::string summary;
  std::vector<std::string> examples;
  std::vector<Option> options;
  std::function<int()> run;  // returns the exit status, and owns what the options point to
};

// Each verb's file adds itself with `const bool added = add_verb(...)`.
bool add_verb(Verb (*make)());

}  // namespace cudatrace
