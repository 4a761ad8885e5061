// What a line of an exception or of stderr is about. The judge, the rules and a bundle all ask here.
#pragma once

#include <bitset>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

enum class Topic : uint8_t { gpu, cuda, nccl, memory, fork, build, nan };

struct Topics : std::bitset<8> {
  bool has(Topic topic) const { return test(static_cast<size_t>(topic)); }
};

// In lower case. A path is left out, since a folder may well be named after CUDA.
std::vector<std::string> words_in(std::string_view text);
Topics topics_of(std::string_view text);
// "the GPU, memory". These words have the same topics again, so a bundle stores them in place of withheld text.
std::string names_of(Topics topics);

// A size as frameworks write it: in bytes, or in a binary unit with two decimals.
struct WrittenSize {
  double number = 0;
  int shift = 0;

  uint64_t bytes() const;
  bool is_rounded_from(uint64_t exact) const;
};

std::vector<WrittenSize> sizes_in(std::string_view text);

}  // namespace cudatrace
