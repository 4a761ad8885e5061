#include "analyzer/bundle/messages.h"

#include <algorithm>

#include "analyzer/model/process/messages.h"
#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"
#include "shim/format/device_assertion.h"
#include "shim/format/ending.h"
#include "shim/format/loading.h"

namespace cudatrace {
namespace {

constexpr std::string_view kCutMark = "...";
// Many lines of a log share a shorter start.
constexpr size_t kShortestExcerpt = 40;

bool is_punctuation(std::string_view text) {
  constexpr size_t kLongest = 4;
  return text.size() <= kLongest && text.find_first_not_of(" .,:;'\"()[]") == std::string_view::npos;
}

}  // namespace

MessageFilter::MessageFilter(const Report& report, Messages level) : level_(level) {
  if (level != Messages::none) known_.add_frameworks();
  if (level == Messages::quoted) learn_quotations(report);
  for (const Finding& finding : report.findings) {
    // Under a static runtime no record has the function's name or the code that the program saw.
    for (const std::string_view word : split(finding.call, ' ')) {
      if (word.empty() || !std::ranges::all_of(word, is_word_character)) continue;
      is_digit(word.front()) ? learn_code(word) : known_.add_phrase(word);
    }
    for (const Fix& fix : finding.fixes) commands_ += fix.command + '\n';
  }
}

void MessageFilter::learn_quotations(const Report& report) {
  for (const Finding& finding : report.findings) {
    whole_lines_ += finding.summary + '\n';
    for (const NamedSpan& span : finding.spans) whole_lines_ += span.name + '\n';
    for (const Evidence& evidence : finding.evidence) {
      whole_lines_ += evidence.text + '\n';
      for (const auto& row : evidence.rows) {
        for (const std::string_view cell : row) {
          whole_lines_.append(cell) += '\n';
          if (cell.size() >= kShortestExcerpt && cell.ends_with(kCutMark)) {
            excerpts_.emplace(cell.substr(0, cell.size() - kCutMark.size()));
          }
        }
      }
    }
  }
  if (!report.ending) return;
  for (const EndingSummary::Raised& raised : report.ending->raised)
    whole_lines_ += fmt::format("{}: {}\n", raised.type, raised.message);
  if (!report.ending->is_explained) whole_lines_ += joined(report.ending->stderr_tail, "\n");
}

// Any other number after these words may be the user's, such as a one-time code.
void MessageFilter::learn_code(std::string_view code) {
  for (const std::string_view before : split("error err status code result returned failed with", ' ')) {
    known_.add_phrase(fmt::format("{} {}", before, code));
  }
}

void MessageFilter::learn(const Trace& trace) {
  for (const auto& [id, function] : trace.functions) {
    for (const std::string_view name : {function.symbol, function.name, function.shown_name}) known_.add_phrase(name);
  }
  std::set<int32_t> codes;
  for (const Call& call : trace.calls) {
    if (call.result != 0 && codes.insert(call.result).second) learn_code(std::to_string(call.result));
  }
  if (level_ == Messages::none) return;
  for (const auto& failure : trace.records<format::LoadFailure>()) {
    known_.add_exact(failure.items.text(ItemType::text));
    known_.add_exact(base_name(failure.items.text(ItemType::path)));
  }
  if (level_ != Messages::printed) return;
  for (const auto& raised : trace.records<format::Raised>()) {
    if ((raised.flags & format::Raised::kPrinted) == 0) continue;
    whole_lines_.append(raised.items.text(format::kProgramText)) += '\n';
  }
  for (const auto& assertion : trace.records<format::DeviceAssertion>()) {
    whole_lines_.append(assertion.items.text(format::kProgramText)) += '\n';
  }
  for (const auto& words : trace.records<format::CommandEnd>()) {
    for (const std::string_view text : words.items.texts(format::kProgramText)) whole_lines_.append(text) += '\n';
  }
}

bool MessageFilter::keeps_whole(std::string_view line) const {
  return contains(whole_lines_, line) ||
         std::ranges::any_of(excerpts_, [&](const std::string& excerpt) { return contains(line, excerpt); });
}

bool MessageFilter::keeps_launcher(const std::vector<std::string_view>& words) const {
  return level_ != Messages::none &&
         std::ranges::all_of(words, [&](std::string_view word) { return contains(commands_, shell_quote(word)); });
}

std::string MessageFilter::known_part(std::string_view line) const {
  std::string kept;
  size_t done = 0;
  const auto pass_over = [&](size_t until) {
    const std::string_view gap = line.substr(done, until - done);
    if (is_punctuation(gap) && gap.size() != line.size()) {
      kept += gap;
      return;
    }
    // A rule reads PyTorch's "allowed; " with its semicolon.
    if (done != 0) kept.append(gap.substr(0, contains(".,:;", gap.substr(0, 1)) ? 1 : 0)) += ' ';
    kept.append(kWithheldText).append(until != line.size() ? " " : "");
  };
  for (const std::string_view part : known_.parts_of(line)) {
    const auto begin = static_cast<size_t>(part.data() - line.data());
    if (begin + part.size() <= done) continue;
    if (begin > done) pass_over(begin);
    kept += part.substr(std::max(begin, done) - begin);
    done = begin + part.size();
  }
  pass_over(line.size());
  return kept;
}

std::string with_lost_topics(std::string_view line, std::string kept) {
  const Topics lost{topics_of(line) & ~topics_of(kept)};
  if (lost.none()) return kept;
  const std::string mark = fmt::format("{}; about {})", kMarkStart, names_of(lost));
  const size_t at = kept.rfind(kWithheldText);
  return at != std::string::npos ? kept.replace(at, kWithheldText.size(), mark) : kept + ' ' + mark;
}

bool is_only_a_mark(std::string_view line) { return line.starts_with(kMarkStart) && line.find(')') == line.size() - 1; }

}  // namespace cudatrace
