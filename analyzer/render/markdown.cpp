#include <fmt/core.h>

#include <algorithm>

#include "analyzer/render/writers.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// Longer than any run of backticks in the text, so that the text cannot close it.
std::string backtick_fence(std::string_view text, size_t shortest) {
  size_t length = shortest;
  size_t run = 0;
  for (const char letter : text) {
    run = letter == '`' ? run + 1 : 0;
    length = std::max(length, run + 1);
  }
  std::string fence(length, '`');
  return fence;
}

// GitHub finds mentions, issue numbers and links after it has removed backslashes. Only code is exempt.
bool would_become_link(std::string_view word) {
  return word.find_first_of("@#") != std::string_view::npos || contains(word, "://") || contains(word, "www.");
}

std::string markdown_word(std::string_view word) {
  if (would_become_link(word)) return fmt::format("{0} {1} {0}", backtick_fence(word, 1), word);
  std::string out;
  for (const char letter : word) {
    if (contains("\\`*_[]<>&|~$", {&letter, 1})) out += '\\';
    out += letter;
  }
  return out;
}

std::string markdown_prose(std::string_view text) {
  const std::string prose = as_prose(text);
  std::vector<std::string> words;
  std::ranges::transform(split(prose, ' '), std::back_inserter(words), markdown_word);
  std::string out = joined(words, " ");
  // "- x", "+ x" and "1. x" would each begin a list.
  const size_t mark = out.find_first_not_of("0123456789");
  if (mark != std::string::npos && contains(mark == 0 ? "-+=" : ".)", out.substr(mark, 1))) out.insert(mark, "\\");
  return out;
}

std::string markdown_code(const std::vector<std::string>& lines, std::string_view language) {
  if (lines.empty()) return {};
  const std::string code = joined(lines, "\n  ");
  return fmt::format("  {0}{1}\n  {2}\n  {0}\n", backtick_fence(code, 3), language, code);
}

std::string markdown_item(const Paragraph& item) {
  std::vector<std::string> parts = {"-"};
  if (!item.label.empty()) parts.push_back(fmt::format("**{}{}**", item.label, item.label.ends_with(':') ? "" : ":"));
  if (!item.text.empty()) parts.push_back(markdown_prose(item.text));
  std::string out = joined(parts, " ") + '\n';
  out += markdown_code(aligned(item.rows), "text") + markdown_code(aligned(item.stack), "text");
  if (!item.command.empty()) out += markdown_code({printable(item.command)}, "sh");
  return out;
}

}  // namespace

std::string write_markdown(const Outline& outline) {
  std::vector<std::string> blocks;
  for (const Section& section : outline) {
    if (!section.tag.empty()) {
      blocks.push_back(fmt::format("### `{}`: {}\n", section.tag, markdown_prose(section.title)));
    } else if (!section.title.empty()) {
      blocks.push_back(fmt::format("#### {}\n", markdown_prose(section.title)));
    }
    std::string list;
    for (const Group& group : section.groups) {
      for (const Paragraph& item : group) list += markdown_item(item);
    }
    if (!list.empty()) blocks.push_back(std::move(list));
    if (!section.closing.empty()) blocks.push_back(markdown_prose(section.closing) + '\n');
  }
  return joined(blocks, "\n");
}

}  // namespace cudatrace
