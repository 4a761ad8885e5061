#pragma once

#include <string_view>

namespace cudatrace {

inline constexpr std::string_view kUtf8Bom = "\xef\xbb\xbf";

// Splits PTX into words (".entry", "sm_90", "8.4"), quoted strings and single characters, and drops comments.
class PtxLexer {
 public:
  explicit PtxLexer(std::string_view text);

  // Empty at the end.
  std::string_view next();
  std::string_view peek() const { return token_; }
  bool accept(std::string_view token);

 private:
  void skip_blanks();
  size_t token_length() const;

  std::string_view rest_;
  std::string_view token_;
};

}  // namespace cudatrace
