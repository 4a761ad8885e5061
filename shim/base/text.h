// Text without libc: these run before a sanitizer's interceptors are ready, and on memory that it would object to.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace cudatrace::shim {

inline int compare(const char* left, const char* right) {
  for (; *left != '\0' && *left == *right; ++left) ++right;
  return static_cast<unsigned char>(*left) - static_cast<unsigned char>(*right);
}

inline bool equal(const char* left, const char* right) { return compare(left, right) == 0; }

inline bool starts_with(const char* text, const char* prefix) {
  for (; *prefix != '\0'; ++prefix) {
    if (*text++ != *prefix) return false;
  }
  return true;
}

inline const char* base_name(const char* path) {
  for (const char* at = path; *at != '\0'; ++at) {
    if (*at == '/') path = at + 1;
  }
  return path;
}

// Removes and returns the text up to the next separator.
inline std::string_view take(std::string_view& text, char separator) {
  size_t end = 0;
  while (end < text.size() && text[end] != separator) ++end;
  const std::string_view part(text.data(), end);
  text.remove_prefix(end < text.size() ? end + 1 : end);
  return part;
}

// What follows the first `marker`, or nothing.
inline std::string_view after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  text.remove_prefix(at == std::string_view::npos ? text.size() : at + marker.size());
  return text;
}

// The digits at the start, after any blanks.
inline uint64_t number_in(std::string_view text) {
  while (text.starts_with(' ') || text.starts_with('\t')) text.remove_prefix(1);
  uint64_t value = 0;
  for (; !text.empty() && text[0] >= '0' && text[0] <= '9'; text.remove_prefix(1)) value = value * 10 + (text[0] - '0');
  return value;
}

// A string of fixed capacity. What does not fit is dropped.
template <size_t Capacity>
class Text {
 public:
  Text& operator<<(std::string_view part) {
    for (size_t i = 0; i < part.size() && !full(); ++i) bytes_[size_++] = part[i];
    bytes_[size_] = '\0';
    return *this;
  }

  Text& operator<<(uint64_t number) {
    if (number >= 10) *this << number / 10;
    const char digit = static_cast<char>('0' + number % 10);
    return *this << std::string_view(&digit, 1);
  }

  Text& cut(size_t size = 0) {
    size_ = size;
    bytes_[size_] = '\0';
    return *this;
  }

  [[nodiscard]] bool full() const { return size_ == Capacity - 1; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] const char* c_str() const { return bytes_.data(); }
  [[nodiscard]] std::string_view view() const { return {bytes_.data(), size_}; }

 private:
  std::array<char, Capacity> bytes_{};
  size_t size_ = 0;
};

}  // namespace cudatrace::shim
