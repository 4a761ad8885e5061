#include "analyzer/image/compiler_log.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <optional>
#include <utility>

#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

int leading_line_number(std::string_view text) {
  int number = 0;
  std::from_chars(text.data(), text.data() + text.size(), number);
  return std::max(number, 0);
}

// NVIDIA's front end writes "FILE(LINE)", and gcc and clang write "FILE:LINE:COLUMN".
void read_source_place(std::string_view place, CompilerError& error) {
  const size_t mark = place.ends_with(')') ? place.rfind('(') : place.find(':');
  if (mark == std::string_view::npos) return;
  error.line = leading_line_number(place.substr(mark + 1));
  if (error.line != 0) error.file = place.substr(0, mark);
}

std::optional<CompilerError> read_front_end_error(std::string_view line) {
  constexpr std::array<std::string_view, 5> kMarks = {
      ": error: ", ": fatal error: ", ": catastrophic error: ", ": error #", ": internal error: "};
  for (const std::string_view mark : kMarks) {
    const size_t at = line.find(mark);
    if (at == std::string_view::npos) continue;
    const size_t text = line.find(": ", at + mark.size() - 2);
    if (text == std::string_view::npos) continue;
    CompilerError error{{.level = JitMessage::Level::error, .text = std::string(trimmed(line.substr(text + 2)))}};
    read_source_place(line.substr(0, at), error);
    if (error.line != 0) return error;
  }
  return std::nullopt;
}

std::optional<CompilerError> read_tool_error(std::string_view line) {
  // nvJitLink writes its own errors in capitals.
  constexpr std::string_view kLinkerMark = "ERROR";
  std::vector<JitMessage> messages = read_jit_log(line);
  if (messages.empty() && line.starts_with(kLinkerMark) && contains(line, ": ")) {
    messages = read_jit_log("error" + std::string(line.substr(line.find(": "))));
  }
  if (messages.empty() || messages.front().level != JitMessage::Level::error) return std::nullopt;
  CompilerError error{std::move(messages.front())};
  constexpr std::string_view kLineInText = "encountered on line ";
  if (const size_t at = error.text.find(kLineInText); at != std::string::npos) {
    error.line = leading_line_number(std::string_view(error.text).substr(at + kLineInText.size()));
  }
  error.is_in_ptx = error.line != 0;
  return error;
}

std::string header_not_found(const CompilerError& error) {
  const std::string_view text = error.text;
  if (contains(text, "open source file \"")) return std::string(split(text, '"').at(1));
  if (error.file.empty()) return "";
  if (text.ends_with(": No such file or directory")) return std::string(text.substr(0, text.rfind(':')));
  return text.starts_with('\'') && text.ends_with("' file not found") ? std::string(split(text, '\'').at(1)) : "";
}

bool is_about_architecture(std::string_view text) {
  constexpr std::array<std::string_view, 7> kRefusals = {"invalid value for --gpu-architecture",
                                                         "Unsupported gpu architecture",
                                                         "is not defined for option 'gpu-",
                                                         "is not defined for option 'arch",
                                                         "Unknown arch name",
                                                         "unrecognized option: -arch",
                                                         "Unsupported .target"};
  return std::ranges::any_of(kRefusals, [&](std::string_view refusal) { return contains(text, refusal); });
}

// gcc puts "   12 | " in front of it.
std::string_view echoed_source(std::string_view line) {
  if (!line.starts_with(' ')) return {};
  const std::string_view text = trimmed(line);
  const size_t bar = text.find_first_not_of("0123456789 ");
  return bar != 0 && bar != std::string_view::npos && text[bar] == '|' ? trimmed(text.substr(bar + 1)) : text;
}

}  // namespace

std::vector<CompilerError> read_compiler_errors(std::string_view log) {
  std::vector<CompilerError> errors;
  bool follows_source_error = false;
  for (const std::string_view line : split(log.substr(0, log.find('\0')), '\n')) {
    if (std::exchange(follows_source_error, false)) errors.back().echoed_line = echoed_source(line);
    if (line.starts_with(' ')) continue;
    std::optional<CompilerError> error = read_front_end_error(line);
    if (!error) error = read_tool_error(line);
    if (!error) continue;
    error->missing_header = header_not_found(*error);
    error->refuses_architecture = is_about_architecture(error->text);
    follows_source_error = !error->file.empty();
    errors.push_back(std::move(*error));
  }
  return errors;
}

}  // namespace cudatrace
