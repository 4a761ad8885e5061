#include <fmt/core.h>

#include <algorithm>

#include "analyzer/render/writers.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr std::string_view kBoldStyle = "1";
constexpr std::string_view kCommandStyle = "36";

std::string_view tone_style(Tone tone) {
  switch (tone) {
    case Tone::error:
      return "1;31";
    case Tone::warning:
      return "1;33";
    case Tone::note:
      return "1;34";
    case Tone::good:
      return "1;32";
    case Tone::plain:
      break;
  }
  return kBoldStyle;
}

class TextWriter {
 public:
  explicit TextWriter(bool colour) : colour_(colour) {}

  std::string write(const Outline& outline) && {
    for (const Section& section : outline) add_section(section);
    return std::move(out_);
  }

 private:
  [[nodiscard]] std::string styled(std::string_view style, const std::string& text) const {
    return colour_ && !text.empty() ? fmt::format("\x1b[{}m{}\x1b[0m", style, text) : text;
  }

  void add_blank_line() {
    if (!out_.empty()) out_ += '\n';
  }

  void add_section(const Section& section) {
    add_blank_line();
    // The first line is never wrapped: people search for it and paste it.
    const bool tagged = !section.tag.empty();
    if (tagged) out_ += styled(tone_style(section.tone), section.tag) + ": ";
    if (!section.title.empty()) out_ += styled(kBoldStyle, as_prose(section.title)) + '\n';
    for (const Group& group : section.groups) {
      if (tagged || &group != section.groups.data()) add_blank_line();
      add_group(group);
    }
    if (!section.closing.empty() && !section.groups.empty()) add_blank_line();
    for (const std::string& line : wrapped(section.closing, kPageWidth)) out_ += line + '\n';
  }

  void add_group(const Group& group) {
    size_t margin = 0;
    for (const Paragraph& item : group) {
      if (!item.label.empty()) margin = std::max(margin, item.label.size() + 2);
    }
    for (const Paragraph& item : group) {
      std::string label = item.label;
      for (const std::string& line : item_lines(item, kPageWidth - 2 - margin)) {
        out_ += "  " + styled(kBoldStyle, label) + std::string(margin - label.size(), ' ') + line + '\n';
        label.clear();
      }
    }
  }

  [[nodiscard]] std::vector<std::string> item_lines(const Paragraph& item, size_t width) const {
    std::vector<std::string> lines = wrapped(item.text, width);
    const std::string indent = lines.empty() && !item.label.empty() ? "" : "  ";
    for (const std::string& line : aligned(item.rows)) lines.push_back(indent + line);
    const char* lead = indent.empty() ? "" : "  at ";
    for (const std::string& line : aligned(item.stack)) {
      lines.push_back(lead + line);
      lead = indent.empty() ? "" : "     ";
    }
    if (!item.command.empty()) lines.push_back(indent + styled(kCommandStyle, printable(item.command)));
    return lines;
  }

  bool colour_;
  std::string out_;
};

}  // namespace

std::string write_text(const Outline& outline, bool colour) { return TextWriter(colour).write(outline); }

}  // namespace cudatrace
