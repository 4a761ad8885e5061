#include "analyzer/bundle/byte_lists.h"

#include <charconv>
#include <optional>
#include <vector>

#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kByteDirective = ".b8";
// It has two digits, so it fits in the place of any printable character.
constexpr std::string_view kNumberOfX = "88";

std::optional<char> byte_spelled_by(std::string_view token) {
  const bool is_hexadecimal = token.starts_with("0x");
  if (is_hexadecimal) token.remove_prefix(2);
  int value = 0;
  const auto [end, error] = std::from_chars(token.data(), token.data() + token.size(), value, is_hexadecimal ? 16 : 10);
  const bool is_byte = error == std::errc() && end == token.data() + token.size() && value >= -128 && value <= 255;
  return is_byte ? std::optional(static_cast<char>(value)) : std::nullopt;
}

// A cubin that was built with -G holds its PTX with a NUL in place of each line's end.
size_t gap_at_start(std::string_view text) {
  if (text.starts_with("//")) return leading(text, [](char c) { return c != '\n' && c != '\0'; }).size();
  if (text.starts_with(kByteDirective)) return kByteDirective.size();
  return leading(text, [](char c) { return c == ',' || static_cast<unsigned char>(c) <= ' '; }).size();
}

}  // namespace

void clean_byte_lists(std::string& text, const std::function<std::string(Bytes)>& clean) {
  if (!contains(text, kByteDirective) && !contains(text, ".u8")) return;
  std::string bytes;
  std::vector<std::string_view> numbers;
  const auto end_list = [&] {
    const std::string cleaned = bytes.size() > 1 ? clean(bytes) : bytes;
    for (size_t i = 0; i < bytes.size(); ++i) {
      if (cleaned[i] == bytes[i] || numbers[i].size() < kNumberOfX.size()) continue;
      char* const place = text.data() + (numbers[i].data() - text.data());
      std::fill(std::ranges::copy(kNumberOfX, place).out, place + numbers[i].size(), ' ');
    }
    bytes.clear();
    numbers.clear();
  };
  for (std::string_view rest = text; !rest.empty();) {
    if (const size_t gap = gap_at_start(rest); gap != 0) {
      rest.remove_prefix(gap);
      continue;
    }
    const std::string_view token = leading(rest, [](char c) { return is_word_character(c) || c == '-'; });
    if (const std::optional<char> byte = byte_spelled_by(token)) {
      bytes += *byte;
      numbers.push_back(token);
    } else {
      end_list();
    }
    rest.remove_prefix(std::max<size_t>(token.size(), 1));
  }
  end_list();
}

}  // namespace cudatrace
