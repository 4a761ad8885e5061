#include "analyzer/run/kept_output.h"

#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// The driver prints "FILE:LINE: FUNCTION: block: [0,0,0], thread: [0,0,0] Assertion `CONDITION` failed."
constexpr std::string_view kAssertionMark = "] Assertion `";
constexpr std::string_view kBlockMark = "block: [";
constexpr size_t kMostAssertions = 8;
constexpr size_t kLongestAssertion = 4096;

}  // namespace

void OutputKeeper::add(Bytes bytes) {
  recent_ += bytes;
  const Bytes lines = Bytes(recent_).substr(0, recent_.rfind('\n') + 1);
  for (size_t at = lines.find(kAssertionMark, scanned_); at != Bytes::npos; at = lines.find(kAssertionMark, at)) {
    const size_t begin = lines.rfind('\n', at) + 1;
    at = lines.find('\n', at);
    note_assertion(lines.substr(begin, at - begin));
  }
  // One byte more than the tail stays, which tells whether the tail starts with a whole line.
  const size_t dropped = excess(recent_.size(), kStderrTailSize + 1);
  scanned_ = excess(lines.size(), dropped);
  recent_.erase(0, dropped);
}

// Every thread of a kernel may fail the same assertion, and only the first is kept.
void OutputKeeper::note_assertion(std::string_view line) {
  const size_t block = line.find(kBlockMark);
  if (block == std::string_view::npos || asserting_places_.size() == kMostAssertions) return;
  if (asserting_places_.emplace(line.substr(0, block)).second) assertions_ += shortened(line, kLongestAssertion) + '\n';
}

KeptOutput OutputKeeper::kept() const {
  size_t start = 0;
  if (recent_.size() > kStderrTailSize) {
    const size_t line_end = recent_.find('\n');
    start = line_end < recent_.size() - 1 ? line_end + 1 : 1;
  }
  return {.tail = recent_.substr(start), .assertions = assertions_};
}

}  // namespace cudatrace
