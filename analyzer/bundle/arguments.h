// What may be passed on of a command line. Any word or number may be a password, so only what is plainly something else
// stays: the program, the names of options, paths, and the values of a few well-known options.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

inline constexpr std::string_view kRedactedSecret = "REDACTED";

enum class ArgumentsOf : uint8_t {
  command,   // the program comes first
  compiler,  // it takes only options of its own, so all stays but the values of macros
  unknown,
};

// For each word, its end from where it is no longer plainly harmless. That is empty for a word that may stay whole.
std::vector<std::string_view> doubtful_parts(const std::vector<std::string>& words, ArgumentsOf kind);

// With kRedactedSecret in place of those.
std::vector<std::string> harmless_arguments(const std::vector<std::string>& words, ArgumentsOf kind);

}  // namespace cudatrace
