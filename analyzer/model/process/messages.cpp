#include "analyzer/model/process/messages.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <functional>

#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

struct TopicRow {
  std::string_view name;
  std::string_view parts;  // A text that holds one of these is about the topic. A space stands for the edge of a word.
};

// In the order of Topic.
constexpr TopicRow kTopics[] = {
    {"the GPU", "cuda|gpu|nvidia|nvrtc|nvcc|ptx|cubin|nccl|cudnn|cublas|cufft|cusolver|cusparse|curand|device|driver"},
    {"CUDA", "cuda"},
    {"NCCL", "nccl"},
    {"memory", "memory|alloc|exhausted"},
    {"a forked child", "forked"},
    {"a build", "compil|build|ninja|process"},
    {"a NaN", " nan | nans |isnan|finite"},
};

}  // namespace

std::vector<std::string> words_in(std::string_view text) {
  std::vector<std::string> words;
  for (const std::string_view line : split(text, '\n')) {
    for (std::string_view part : split(line, ' ')) {
      if (contains(part, "/")) continue;
      while (!part.empty()) {
        const std::string_view word = leading(part, is_word_character);
        if (!word.empty()) words.push_back(lower_case(word));
        part.remove_prefix(std::max<size_t>(word.size(), 1));
      }
    }
  }
  return words;
}

Topics topics_of(std::string_view text) {
  const std::string words = ' ' + joined(words_in(text), " ") + ' ';
  Topics topics;
  for (size_t i = 0; i < std::size(kTopics); ++i) {
    topics[i] =
        std::ranges::any_of(split(kTopics[i].parts, '|'), [&](std::string_view part) { return contains(words, part); });
  }
  return topics;
}

std::string names_of(Topics topics) {
  std::vector<std::string> names;
  for (size_t i = 0; i < std::size(kTopics); ++i) {
    if (topics[i]) names.emplace_back(kTopics[i].name);
  }
  return joined(names, ", ");
}

uint64_t WrittenSize::bytes() const { return static_cast<uint64_t>(std::min(std::ldexp(number, shift), 0x1p63)); }

bool WrittenSize::is_rounded_from(uint64_t exact) const {
  constexpr double kRounding = 0.005;
  return number >= 1 && std::abs(std::ldexp(static_cast<double>(exact), -shift) - number) <= kRounding;
}

std::vector<WrittenSize> sizes_in(std::string_view text) {
  constexpr std::string_view kUnits[] = {"b", "kib", "mib", "gib", "tib", "pib"};
  std::string plain = lower_case(text);
  std::erase(plain, ',');
  std::vector<WrittenSize> sizes;
  for (std::string_view rest = plain; !rest.empty();) {
    rest.remove_prefix(leading(rest, std::not_fn(is_digit)).size());
    double number = 0;
    rest.remove_prefix(std::from_chars(rest.data(), rest.data() + rest.size(), number).ptr - rest.data());
    const std::string_view unit = leading(trimmed(rest), is_letter);
    const auto* known = std::ranges::find(kUnits, unit.starts_with("byte") ? "b" : unit);
    if (known != std::end(kUnits)) sizes.push_back({number, 10 * static_cast<int>(known - kUnits)});
  }
  return sizes;
}

}  // namespace cudatrace
