// What a bundle keeps of the program's own words.
#include "analyzer/bundle/draft.h"
#include "analyzer/bundle/redacted_report.h"
#include "shim/format/loading.h"
#include "tests/bundle/stories.h"

namespace cudatrace {
namespace {

std::string known_part(std::string_view line, Messages level = Messages::known) {
  Story story;
  story.start().call("cuMemAlloc_v2", {.result = 2});
  story.writer.record(format::LoadFailure{}).item(ItemType::path, "/opt/libnvrtc.so");
  story.writer.item(ItemType::text, "/opt/libnvrtc.so: file too short");
  MessageFilter filter({}, level);
  filter.learn(Trace("trace", story.bytes()));
  return with_lost_topics(line, filter.known_part(line));
}

TEST(Messages, OnlyWhatOthersWroteStays) {
  const std::pair<std::string, std::string> lines[] = {
      {"no row for carol", "(withheld)"},
      {"carol's job: CUDA error: invalid argument, pin 1234", "(withheld) CUDA error: invalid argument, (withheld)"},
      {"cuMemAlloc failed with 2 for code 4711", "cuMemAlloc (withheld) with 2 (withheld)"},
      {"carol's GPU cannot allocate 4,096 bytes", "(withheld; about the GPU, memory) 4,096 bytes"},
      {"carol's file has 4,096 bytes", "(withheld)"},
      {"see /data/cudaErrorInvalidValue/carol", "(withheld)"},
      {"out \xe7\xa7\x98 of memory", "(withheld; about memory)"},
      {"carol: /opt/libnvrtc.so: file too short", "(withheld) /opt/libnvrtc.so: file too short"},
      {"carol lacks libnvrtc.so.12", "(withheld) libnvrtc.so.12"},
      {"12:30:01: carol/src/k.cu:3: f(int): block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed. carol",
       "(withheld) k.cu:3: f(int): block: [0,0,0], thread: [1,0,0] Assertion `i < n` failed. (withheld)"},
  };
  for (const auto& [line, kept] : lines) {
    EXPECT_EQ(known_part(line), kept);
    EXPECT_EQ(known_part(kept), kept);
  }
  for (const std::string line :
       {"CUDA out of memory. Tried to allocate 2.00 GiB. GPU 0 has a total capacity of 79.19 GiB of which 70.1 GiB is "
        "free. 1.40 GiB allowed; Of the allocated memory 0 bytes is allocated by PyTorch, and 0 bytes is reserved by "
        "PyTorch but unallocated.",
        "RESOURCE_EXHAUSTED: Out of memory while trying to allocate 512.00GiB.",
        "Out of memory allocating 4,294,967,296 bytes (allocated so far: 0 bytes, limit set to: 1,024 bytes).",
        "(327680, 232448, 'shared memory')"}) {
    EXPECT_EQ(known_part(line), line);
    EXPECT_EQ(known_part(line, Messages::none).find_first_of("0123456789"), std::string::npos);
  }
}

TEST(Messages, TheQuotedLinesStayOnlyWhenAskedForAndAreRedacted) {
  Story story;
  raise_exception(story.start(), "FileNotFoundError", "no /home/carol/a.csv?token=abc\nrow: patient 17");
  leave_stderr(story, "epoch 1 of a private corpus\n");
  const TraceInput input = story.exit(1).input();
  const Bundle bundle = bundle_of({input}, {.messages = Messages::quoted});
  EXPECT_EQ(report_on(opened(bundle)).ending.value().raised.at(0).message, "no /home/user/a.csv?token=REDACTED");
  EXPECT_EQ(bundle.manifest.message_lines, 1);
  for (const Bundle& any :
       {bundle, bundle_of({input}, {.images = true, .redact = false, .messages = Messages::quoted})}) {
    EXPECT_FALSE(contains(unzipped(any), "patient") || contains(unzipped(any), "corpus"));
  }

  for (const Bundle& silent :
       {bundle_of({input}), bundle_of(opened(bundle)), bundle_of({input}, {.messages = Messages::none})}) {
    EXPECT_FALSE(contains(unzipped(silent), "a.csv"));
    EXPECT_EQ(silent.manifest.message_lines, 0);
    EXPECT_EQ(report_on(opened(silent)).ending.value().raised.at(0).type, "FileNotFoundError");
  }
}

TEST(Messages, TheEndOfStderrStaysWhenNothingElseExplainsTheEnding) {
  Story story;
  leave_stderr(story.start(), "private\none\ntwo\nthree\nfour\n");
  const Bundle bundle = bundle_of({story.exit(3).input()}, {.messages = Messages::quoted});
  EXPECT_EQ(joined(report_on(opened(bundle)).ending.value().stderr_tail, " "), "one two three four");
  EXPECT_FALSE(contains(unzipped(bundle), "private"));
}

TEST(Messages, ALineThatIsQuotedInPartStays) {
  const std::string sentence = "the first fifty characters of a line that goes on";
  Finding finding(kUnknownCause, Confidence::likely, "");
  finding.because("It said:").rows = {{sentence + "..."}};
  const MessageFilter filter({.findings = {finding}}, Messages::quoted);
  EXPECT_TRUE(filter.keeps_whole(sentence + " and on"));
  EXPECT_FALSE(filter.keeps_whole("the first fifty characters of another line"));
}

TEST(Messages, AWorkersExceptionKeepsItsGist) {
  Story story;
  raise_exception(story.start(), "KeyError",
                  "Caught in worker 0.\nOriginal Traceback (most recent call last):\n  x\nKeyError: 'a'");
  const Bundle bundle = bundle_of({story.exit(1).input()}, {.messages = Messages::quoted});
  EXPECT_EQ(report_on(opened(bundle)).ending.value().raised.at(0).message, "'a'");
}

TEST(Messages, AWithheldExceptionStillSpeaksOfANan) {
  for (const char* message : {"patient 7 has a NaN", "patient 7 failed the finiteness test"}) {
    Story story;
    raise_exception(story.start(), "ValueError", message);
    const Bundle bundle = bundle_of({story.exit(1).input()}, {.messages = Messages::known});
    const std::string kept = report_on(opened(bundle)).ending.value().raised.at(0).message;
    EXPECT_TRUE(topics_of(kept).has(Topic::nan)) << kept;
    EXPECT_FALSE(contains(kept, "patient"));
  }
}

TEST(Messages, LeavingThemOutChangesNoCause) {
  const std::pair<const char*, bool> endings[] = {{"shapes do not match", false},
                                                  {"step 7 failed\nCUDA error: invalid device ordinal", true},
                                                  {"no file /usr/local/cuda/x", false},
                                                  {"Cannot re-initialize CUDA in forked subprocess", true},
                                                  {"in the forward pass: CUDA is unusable", true},
                                                  {"cannot use that GPU", true}};
  for (const auto& [message, is_cudas_fault] : endings) {
    Story story;
    story.start().call("cuDeviceGet", {.arguments = {{"ordinal", 7}}, .result = 101, .site = "choose"});
    raise_exception(story, "RuntimeError", message);
    const TraceInput input = story.exit(1).input();
    const Report original = report_on({input});
    EXPECT_EQ(original.has_error(), is_cudas_fault) << message;
    for (const Messages messages : {Messages::none, Messages::known, Messages::quoted}) {
      const Bundle bundle = bundle_of({input}, {.messages = messages});
      EXPECT_EQ(verdicts(report_on(opened(bundle))), verdicts(original)) << message;
      EXPECT_TRUE(bundle.manifest.notes.empty()) << message;
    }
  }
}

TEST(Messages, RealOnesCanBeLeftOutWithNoChangeOfVerdict) {
  size_t with_messages = 0;
  for (const std::string& sample : list_traces_at(SOURCE_FOLDER "/tests/recorded").archives) {
    const std::vector<TraceInput> whole = find_traces({sample});
    if (whole.front().bundle == nullptr || whole.front().bundle->message_lines == 0) continue;
    ++with_messages;
    Symbolizer symbolizer;
    const Report report = diagnose(whole, symbolizer);
    EXPECT_EQ(verdicts_in(redacted_report(whole, report, symbolizer)), verdicts_in(report)) << sample;
  }
  EXPECT_GT(with_messages, 0);
}

TEST(Messages, TheLaunchersCommandStaysOnlyWhereTheReportSuggestsIt) {
  const auto holds_launcher = [](bool faults, Messages messages) {
    Story story;
    TraceWriter& writer = story.start().writer.record(format::Launcher{});
    for (const char* word : {"torchrun", "--rdzv-id", "hunter2"}) writer.item(ItemType::argument, word);
    story.launch(story.kernel("scatter"));
    story.call("cuCtxSynchronize", {.result = faults ? result::kIllegalAddress : 0});
    const std::string all = unzipped(bundle_of({story.exit(1).input()}, {.messages = messages}));
    EXPECT_FALSE(contains(all, "hunter2"));
    return contains(all, "torchrun");
  };
  EXPECT_TRUE(holds_launcher(true, Messages::known));
  EXPECT_FALSE(holds_launcher(true, Messages::none));
  EXPECT_FALSE(holds_launcher(false, Messages::known));
}

}  // namespace
}  // namespace cudatrace
