// A job's traces with their private parts removed, and the report that their reader will get.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "analyzer/bundle/options.h"
#include "analyzer/bundle/redactor.h"
#include "analyzer/bundle/sources.h"

namespace cudatrace {

struct Draft {
  Manifest manifest;
  std::vector<TraceInput> traces;
  Report report;
  uint64_t largest = 0;  // the size of the largest trace
};

class Drafter {
 public:
  // The arguments are as make_bundle's, and must outlive this.
  Drafter(const std::vector<TraceInput>& inputs, const Report& report, Symbolizer& symbolizer, BundleOptions options);

  // `room` is for the zipped traces and the manifest, or kUnlimitedRoom. `now` is added to the report as it is.
  Draft draft(uint64_t room, const std::vector<ProcessNow>& now = {}) const;

  // Null when nothing is to be redacted.
  const Redactor* redactor() const { return options_.redact ? &redactor_ : nullptr; }

 private:
  Draft faithful_draft(uint64_t room, const std::vector<ProcessNow>& now) const;
  Draft draft_with(const Redactor& redactor, uint64_t room, const std::vector<ProcessNow>& now) const;

  Sources sources_;
  size_t inputs_left_out_;
  const Report* report_;
  const Symbolizer* symbolizer_;
  BundleOptions options_;
  Redactor redactor_;
  MessageFilter messages_;
};

void redact_frame(Frame& frame, const Redactor& redactor);

// "proven error[double-free], likely note[slow-jit]": what a copy must have in common with its trace.
std::string verdicts_in(const Report& report);

}  // namespace cudatrace
