// What the tests of bundles, inputs and comparisons share.
#pragma once

#include <gtest/gtest.h>

#include "analyzer/bundle/bundle.h"
#include "analyzer/inputs/archives.h"
#include "analyzer/judge/diagnose.h"
#include "analyzer/support/archive.h"
#include "analyzer/support/text.h"
#include "shim/format/ending.h"
#include "tests/support/sandbox.h"
#include "tests/trace/story.h"

namespace cudatrace {

inline Bundle bundle_of(const std::vector<TraceInput>& inputs, const BundleOptions& options = {}) {
  Symbolizer symbolizer;
  return make_bundle(inputs, diagnose(inputs, symbolizer), symbolizer, options);
}

inline std::vector<TraceInput> opened(const Bundle& bundle) { return traces_in_archive("bundle.zip", bundle.zip); }

// Every member's name and bytes.
inline std::string unzipped(const Bundle& bundle) {
  std::string all;
  ArchiveBudget budget;
  visit_archive(bundle.zip, budget, [&](ArchiveMember& member) { all.append(member.name()).append(member.bytes()); });
  return all;
}

// Ends with the finding device-ordinal.
inline Story& ask_for_missing_device(Story& story) {
  story.call("cuDeviceGet", {.arguments = {{"ordinal", 7}}, .result = 101, .site = "choose"});
  return story.exit(1);
}

inline Story& raise_exception(Story& story, const std::string& type, const std::string& message,
                              const std::string& site = "train") {
  const format::Raised raised{.time = story.now += 1000,
                              .thread = story.thread,
                              .stack = story.stack(site),
                              .kind = format::Raised::Kind::python_exception};
  story.writer.record(raised).item(ItemType::name, type).item(format::kProgramText, message);
  return story;
}

inline Story& leave_stderr(Story& story, const std::string& text) {
  story.writer.record(format::CommandEnd{.time = story.now, .pid = story.process.pid}).item(format::kProgramText, text);
  return story;
}

inline std::string failing_trace(uint32_t pid = 100) {
  Story story;
  story.process.pid = pid;
  return ask_for_missing_device(story.start()).bytes();
}

}  // namespace cudatrace
