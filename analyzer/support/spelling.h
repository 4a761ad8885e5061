#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

// Insertions, deletions and replacements. Takes time in the product of the two lengths.
size_t edit_distance(std::string_view a, std::string_view b);

// Lower-case letters and digits only, so that "Arch_Not_Built" equals "arch-not-built".
std::string folded_spelling(std::string_view text);

// The candidates that `word` could be a misspelling or a part of, nearest first.
std::vector<std::string> nearest_words(std::string_view word, const std::vector<std::string>& candidates, size_t limit);

}  // namespace cudatrace
