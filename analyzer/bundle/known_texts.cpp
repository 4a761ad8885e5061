#include "analyzer/bundle/known_texts.h"

#include <algorithm>
#include <optional>

#include "analyzer/causes/error_codes.h"
#include "analyzer/model/process/messages.h"
#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// Versions differ in which of these they join into a message, so each is a clause.
constexpr std::string_view kFrameworkPhrases[] = {
    // PyTorch
    "CUDA error", "CUDA driver error", "cuDNN error", "NCCL error", "NCCL version #", "CUDA out of memory",
    "Tried to allocate %", "GPU # has a total capacity of % of which % is free",
    "GPU # has a total capacty of % of which % is free", "Process # has % memory in use",
    "Including non-PyTorch memory, this process has % memory in use", "% allowed",
    "Of the allocated memory % is allocated by PyTorch", "and % is reserved by PyTorch but unallocated",
    "% total capacity", "% already allocated", "% reserved in total by PyTorch",
    "Cannot re-initialize CUDA in forked subprocess",
    "To use CUDA with multiprocessing, you must use the 'spawn' start method",
    "Expected all tensors to be on the same device", "Watchdog caught collective operation timeout",
    "WorkNCCL(SeqNum=#", "Timeout(ms)=#", "ran for # milliseconds before timing out",
    // NCCL
    "Duplicate GPU detected : rank # and rank # both on CUDA device",
    // JAX and TensorFlow
    "RESOURCE_EXHAUSTED", "Out of memory while trying to allocate", "Out of memory while trying to allocate %",
    // CuPy
    "Out of memory allocating %", "allocated so far: %", "limit set to: %",
    // Triton's exception, as it prints and as its arguments are
    "out of resource: shared memory, Required: #, Hardware limit: #", "#, #, 'shared memory",
    // An architecture's own features, which CUTLASS and its users ask for
    "sm_#a", "sm#a",
    // The loader and the C library
    "cannot open shared object file", "No such file or directory", "undefined symbol"};

constexpr std::string_view kSizeUnits[] = {"bytes", "byte", "kib", "mib", "gib", "tib", "b"};
constexpr size_t kLongestNumber = 26;
constexpr size_t kLongestPunctuation = 4;

bool is_separator(char c) { return !is_word_character(c) && !is_past_ascii(c) && c != '/'; }

bool take_number(std::string_view& text) {
  size_t size = 0;
  while (size < text.size() && is_digit(text[size])) {
    ++size;
    if (size + 1 < text.size() && (text[size] == '.' || text[size] == ',') && is_digit(text[size + 1])) ++size;
  }
  text.remove_prefix(size);
  return size != 0 && size <= kLongestNumber;
}

bool take_unit(std::string_view& text) {
  if (text.starts_with(' ')) text.remove_prefix(1);
  const std::string_view unit = leading(text, is_letter);
  text.remove_prefix(unit.size());
  return is_one_of(kSizeUnits, unit);
}

// How much of the text's start the phrase covers. Both are in lower case.
size_t match_at_start(std::string_view text, std::string_view phrase) {
  const auto is_gap = [](char c) { return !is_word_character(c) && c != '#' && c != '%'; };
  std::string_view rest = text;
  while (!phrase.empty()) {
    const char wanted = phrase.front();
    phrase.remove_prefix(std::max<size_t>(leading(phrase, is_gap).size(), 1));
    if (wanted == '#' || wanted == '%') {
      if (!take_number(rest) || (wanted == '%' && !take_unit(rest))) return 0;
    } else if (!is_gap(wanted)) {
      if (!rest.starts_with(wanted)) return 0;
      rest.remove_prefix(1);
    } else if (!phrase.empty()) {
      const size_t gap = leading(rest, is_separator).size();
      if (gap == 0 || gap > kLongestPunctuation) return 0;
      rest.remove_prefix(gap);
    }
  }
  return rest.empty() || !is_word_character(rest.front()) ? text.size() - rest.size() : 0;
}

// The driver prints "FILE:LINE: FUNCTION: block: [0,0,0], thread: [0,0,0] Assertion `CONDITION` failed." The program
// may have left a line of its own unfinished before it, so the file's folder is not told from that.
std::optional<std::string_view> device_assertion_in(std::string_view line) {
  constexpr std::string_view kEnd = "` failed";
  const size_t block = line.find(": block: [");
  const size_t condition = line.find("] Assertion `", block);
  if (condition == std::string_view::npos) return std::nullopt;
  const size_t end = line.find(kEnd, condition);
  size_t begin = block;
  for (size_t colon = line.find(':'); colon < block; colon = line.find(':', colon + 1)) {
    const size_t digits = leading(line.substr(colon + 1), is_digit).size();
    if (digits != 0 && line.substr(colon + 1 + digits).starts_with(": ")) begin = colon;
  }
  while (begin != 0 && begin != block && is_file_name_character(line[begin - 1])) --begin;
  return line.substr(begin, end == std::string_view::npos ? end : end + kEnd.size() - begin);
}

}  // namespace

KnownTexts::KnownTexts() {
  for (const ErrorCode* code : all_error_codes()) {
    for (const std::string_view text : {code->name, code->runtime_name, code->message}) add_phrase(text);
  }
  add_phrase("Traceback (most recent call last");
}

void KnownTexts::add_frameworks() {
  knows_frameworks_ = true;
  for (const std::string_view phrase : kFrameworkPhrases) add_phrase(phrase);
}

void KnownTexts::add_phrase(std::string_view phrase) {
  if (phrase.empty()) return;
  std::string lower = lower_case(phrase);
  const char first = lower.front() == '%' ? '#' : lower.front();
  phrases_[first].insert(std::move(lower));
}

void KnownTexts::add_exact(std::string_view text) {
  if (!text.empty()) exact_.emplace(text);
}

std::vector<std::string_view> KnownTexts::parts_of(std::string_view line) const {
  std::vector<std::string_view> parts;
  const std::string lower = lower_case(line);
  const Topics topics = topics_of(line);
  // The judge links a failed allocation to a line that gives its size.
  const bool keeps_sizes = knows_frameworks_ && topics.has(Topic::memory) &&
                           (topics.has(Topic::gpu) || contains(lower, "resource_exhausted"));
  for (const std::string_view word : split(lower, ' ')) {
    if (contains(word, "/")) continue;
    for (size_t i = 0; i < word.size(); ++i) {
      if (!is_word_character(word[i]) || (i != 0 && is_word_character(word[i - 1]))) continue;
      const size_t at = static_cast<size_t>(word.data() - lower.data()) + i;
      const std::string_view rest = std::string_view(lower).substr(at);
      size_t size = keeps_sizes ? match_at_start(rest, "%") : 0;
      if (const auto alike = phrases_.find(is_digit(word[i]) ? '#' : word[i]); alike != phrases_.end()) {
        for (const std::string& phrase : alike->second) size = std::max(size, match_at_start(rest, phrase));
      }
      if (size != 0) parts.push_back(line.substr(at, size));
    }
  }
  for (const std::string& text : exact_) {
    const size_t at = line.find(text);
    if (at == std::string_view::npos) continue;
    // Without its version, libnvrtc.so.12 would read as the name of another file.
    std::string_view rest = line.substr(at + text.size());
    if (rest.size() > 1 && rest[0] == '.' && is_digit(rest[1])) {
      rest.remove_prefix(1);
      take_number(rest);
    }
    parts.push_back(line.substr(at, line.size() - rest.size() - at));
  }
  if (const auto assertion = knows_frameworks_ ? device_assertion_in(line) : std::nullopt) parts.push_back(*assertion);
  std::ranges::sort(parts, {}, [](std::string_view part) { return part.data(); });
  return parts;
}

}  // namespace cudatrace
