#include "analyzer/image/jit_log.h"

#include <array>
#include <charconv>
#include <utility>

#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

std::string_view log_text_after(std::string_view text, std::string_view marker) {
  const size_t at = text.find(marker);
  return at == std::string_view::npos ? std::string_view() : text.substr(at + marker.size());
}

std::optional<Arch> leading_arch(std::string_view text) {
  return parse_arch(text.substr(0, text.find_first_of(" ,.'")));
}

std::optional<Arch> required_target(std::string_view text) {
  if (const auto arch = leading_arch(log_text_after(text, " .target ")); arch && contains(text, "require")) return arch;
  const auto version = parse_version(log_text_after(text, "requires SM "));  // the oldest wording
  if (!version) return std::nullopt;
  return Arch{version->major * 10 + version->minor};
}

JitMessage understand_message(JitMessage::Level level, std::string_view place, std::string_view text) {
  JitMessage message{.level = level, .text = std::string(text)};
  const std::string_view line = log_text_after(place, ", line ");
  std::from_chars(line.data(), line.data() + line.size(), message.line);
  const std::string_view quoted = log_text_after(text, "'");
  message.subject = quoted.substr(0, quoted.find('\''));
  message.needs_target = required_target(text);
  message.refused_target = leading_arch(log_text_after(text, "not supported on .target '"));
  if (contains(text, "require")) message.needs_ptx = parse_version(log_text_after(text, "PTX ISA .version "));
  message.newest_ptx = parse_version(log_text_after(text, "current version is '"));
  message.is_unresolved_symbol = text.starts_with("Undefined reference to") || text.starts_with("Unresolved extern");
  return message;
}

// A line is "[tool] [file, line N;] level : text". The file's name may hold colons, so each colon is tried in turn.
std::optional<JitMessage> read_log_line(std::string_view line) {
  using enum JitMessage::Level;
  constexpr std::array<std::pair<std::string_view, JitMessage::Level>, 4> kLevels = {
      {{"error", error}, {"fatal", error}, {"warning", warning}, {"info", info}}};
  for (size_t from = 0, colon = 0; (colon = line.find(':', from)) != std::string_view::npos; from = colon + 1) {
    const std::string_view before = trimmed(line.substr(from, colon - from));
    for (const auto& [word, level] : kLevels) {
      if (!before.ends_with(word)) continue;
      return understand_message(level, line.substr(0, colon), trimmed(line.substr(colon + 1)));
    }
  }
  return std::nullopt;
}

}  // namespace

std::vector<JitMessage> read_jit_log(std::string_view log) {
  std::vector<JitMessage> messages;
  for (const std::string_view line : split(log.substr(0, log.find('\0')), '\n')) {
    auto message = read_log_line(line);
    if (message && !contains(message->text, "aborted due to errors")) messages.push_back(std::move(*message));
  }
  return messages;
}

}  // namespace cudatrace
