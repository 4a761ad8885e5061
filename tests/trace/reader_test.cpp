#include <gtest/gtest.h>

#include <filesystem>
#include <random>

#include "analyzer/support/file.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/call_text.h"
#include "tests/support/sandbox.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

std::string refusal_of(const std::string& bytes) {
  try {
    const Trace trace("t", bytes);
  } catch (const InputError& error) {
    return error.what();
  }
  return "accepted";
}

Story ten_allocations() {
  Story story;
  story.start();
  for (uint64_t i = 1; i <= 10; ++i) story.allocate(i << 20, 4096);
  return story.exit(0);
}

TEST(Reader, SaysWhatItExpected) {
  EXPECT_PRED2(contains, refusal_of(""), "t is empty; expected a trace");
  EXPECT_PRED2(contains, refusal_of("\177ELF and so on, at some length"), "not a trace; expected a .cudatrace file");
  EXPECT_PRED2(contains, refusal_of("CUDATRC\n\1"), "ends inside its header");
  EXPECT_PRED2(contains, refusal_of(TraceWriter().bytes()), "before its first records");
  EXPECT_PRED2(contains, refusal_of(std::string(bytes_of(format::FileHeader{.version = 2}))), "a newer cudatrace");
}

TEST(Reader, RefusesAFloodOfEmptyRecords) {
  TraceWriter writer;
  for (int i = 0; i < 10'000; ++i) writer.record(format::RecordType::allocation_site, "");
  EXPECT_PRED2(contains, refusal_of(writer.bytes()), "over the limit of one for every 32 bytes");
}

TEST(Reader, ReadsUpToAnyCut) {
  const std::string whole = ten_allocations().bytes();
  EXPECT_TRUE(Trace("t", whole).describe_damage().empty());
  size_t calls = 0;
  for (size_t size = whole.size() - 900; size < whole.size(); ++size) {
    const Trace trace("t", whole.substr(0, size));
    ASSERT_TRUE(trace.damage.cut_off) << size;
    ASSERT_EQ(trace.damage.bad_places, 0U) << size;
    ASSERT_GE(trace.calls.size(), std::exchange(calls, trace.calls.size()));
  }
  EXPECT_EQ(calls, 11U);
  const Report report = report_on({trace_in_memory("t", whole.substr(0, whole.size() - 9))});
  EXPECT_PRED2(contains, report.blind_spots.at(0), "cut off");
}

TEST(Reader, OrdersCallsByTimeThenThreadThenPlaceInTheFile) {
  for (uint32_t seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    TraceWriter writer;
    writer.record(format::Process{.pid = 1});
    std::vector<std::tuple<Time, uint32_t, Id>> expected;
    Time time = 1;
    for (Id place = 0; place < seed * 3; ++place) {
      time = random() % (1 + seed % 40) == 0 ? 1 + random() % 100 : time + random() % 2;
      const auto thread = static_cast<uint32_t>(random() % 3);
      writer.record(format::Call{.start = time, .thread = thread, .stack = place});
      expected.emplace_back(time, thread, place);
    }
    std::ranges::sort(expected);
    const Trace trace("t", writer.bytes());
    decltype(expected) read;
    for (const Call& call : trace.calls) read.emplace_back(call.start, call.thread, call.stack);
    ASSERT_EQ(read, expected) << seed;
  }
}

TEST(Reader, FindsTheBlockAfterAnUnwrittenOrDamagedOne) {
  Story story = ten_allocations();
  TraceWriter later;
  later.record(format::Call{.start = story.now, .function = 1});
  for (const char filler : {'\0', 'x'}) {
    std::string bytes = story.bytes();
    bytes.resize(size_t{3} * format::kBlockAlignment, filler);
    const Trace trace("t", bytes + later.bytes().substr(sizeof(format::FileHeader)));
    EXPECT_EQ(trace.calls.size(), 13U);
    EXPECT_EQ(trace.damage.bad_places != 0, filler != 0);
  }
}

TEST(Reader, SkipsWhatItDoesNotKnowAndZeroesWhatIsMissing) {
  Story story;
  story.writer.record(static_cast<format::RecordType>(999), "new").item(ItemType::text, "kind");
  const format::Driver driver{.binary = 1, .version = 12040, .has_log = 1};
  story.writer.record(format::Driver::kType, bytes_of(driver).substr(0, offsetof(format::Driver, has_log)));
  story.writer.record(format::Device::kType, std::string(bytes_of(format::Device{.ordinal = 3})) + "more fields")
      .item(static_cast<ItemType>(999), "new")
      .item(ItemType::name, "GPU");
  const Trace trace("t", story.bytes());
  EXPECT_EQ(trace.driver.value_or(driver).has_log, 0U);
  EXPECT_EQ(trace.driver.value_or(format::Driver{}).version, 12040);
  EXPECT_EQ(trace.devices.at(3).name, "GPU");
  EXPECT_TRUE(trace.describe_damage().empty());
}

TEST(Reader, SeesAGapInARingsTurns) {
  Story story;
  std::vector<Time> starts;
  for (const uint64_t turn : {0, 1, 5}) {
    story.writer.begin_block(1, turn);
    starts.push_back(story.call("cuCtxSynchronize").start);
  }
  const Trace trace("t", story.bytes());
  ASSERT_EQ(trace.gaps.size(), 1U);
  EXPECT_GT(trace.gaps[0].from, starts[1]);
  EXPECT_EQ(trace.gaps[0].to, starts[2]);
}

TEST(Reader, DecodesAndNestsCalls) {
  Story story;
  story.writer.record(format::Enumeration{}).item(ItemType::text, "CUresult").words({2}).item(ItemType::name, "OOM");
  story.call("cudaMalloc", {.arguments = {{"size", 64}}}, [&] {
    story.call("cuMemAlloc_v2", {.arguments = {{"bytesize", 64}}, .result = 2});
    story.call("cuMemAlloc_v2", {.arguments = {{"dptr", 0x700}, {"bytesize", 64}}});
  });
  story.call("cuCtxSynchronize");
  const Trace trace("t", story.bytes());
  EXPECT_EQ(call_line(trace, trace.calls.at(1)), "cuMemAlloc(bytesize=64) = 2 OOM");
  EXPECT_EQ(call_line(trace, trace.calls.at(2)), "cuMemAlloc(bytesize=64) = 0 {dptr=0x700}");
  EXPECT_EQ(trace.calls[2].parent, trace.calls.data());
  EXPECT_EQ(trace.calls.at(3).parent, nullptr);
  EXPECT_EQ(trace.calls[1].arg("size"), std::nullopt);
  EXPECT_EQ(base_function_name("cuMemcpyHtoD_v2_ptds"), "cuMemcpyHtoD");
  EXPECT_EQ(base_function_name("cuda_very"), "cuda_very");
}

TEST(Reader, NestsTheCallsOfAQueryThatWasStampedLate) {
  Story story;
  story.call("cuInit", {.result = 100, .outer = "cudaGetDeviceCount"});
  story.call("cudaGetDeviceCount", {.result = 100});
  const Trace trace("t", story.bytes());
  EXPECT_EQ(trace.calls.at(0).name(), "cudaGetDeviceCount");
  EXPECT_EQ(trace.calls.at(1).parent, trace.calls.data());
}

TEST(Inputs, DropsASegmentThatWasReusedDuringTheCopy) {
  const auto ring_with = [](uint64_t second_turn) {
    Story story;
    story.function("cuCtxSynchronize");
    for (const uint64_t turn : {uint64_t{0}, second_turn, uint64_t{2}}) {
      story.writer.begin_block(1, turn);
      story.call("cuCtxSynchronize");
    }
    return story.bytes();
  };
  std::string copy = ring_with(1);
  drop_reused_segments(copy, [now = ring_with(3)](uint64_t offset) { return now.substr(offset); });
  const Trace trace("t", copy);
  EXPECT_EQ(trace.calls.size(), 2U);
  EXPECT_EQ(trace.gaps.size(), 1U);
}

TEST(Inputs, FindsTracesUnderAnyNameOnceEach) {
  const test::Sandbox box;
  std::filesystem::create_directories(box.path("out/é and space"));
  write_file(box.path("out/é and space/renamed.bin"), ten_allocations().bytes());
  write_file(box.path("out/empty.cudatrace"), "");
  write_file(box.path("out/notes.txt"), "no trace");
  const auto inputs = find_traces({box.path("out"), box.path("out/./empty.cudatrace")});
  ASSERT_EQ(inputs.size(), 2U);
  const Report report = report_on(inputs);
  EXPECT_EQ(report.processes.size(), 1U);
  EXPECT_PRED2(contains, report.blind_spots.at(0), "empty.cudatrace is empty");
}

TEST(Verbs, ExitTwoOnInputThatIsNoTrace) {
  const test::Sandbox box;
  std::filesystem::create_directories(box.path("folder"));
  box.write("empty", "");
  box.write("foreign", "a text that is long enough to hold a header");
  for (const char* input : {"missing", "folder", "empty", "foreign"}) {
    for (const test::Words& command : {test::Words{"report", input}, {"dump", input}, {"extract", input, "-o", "x"}}) {
      const test::Outcome outcome = box.cudatrace(command);
      EXPECT_EQ(outcome.status, 2) << command[0] << " " << input;
      EXPECT_PRED2(contains, outcome.err, "; expected a");
    }
  }
}

TEST(Verbs, ReportExitsOneOnAnErrorAndKeepsItsInput) {
  const test::Sandbox box;
  Story story;
  story.call("cuDeviceGetCount", {.result = 3});
  write_file(box.path("bad"), story.exit(1).bytes());
  write_file(box.path("good"), ten_allocations().bytes());
  EXPECT_EQ(box.cudatrace({"report", "good"}).status, 0);
  EXPECT_EQ(box.cudatrace({"report", "bad", "--format", "json", "-o", "r.json"}).status, 1);
  EXPECT_PRED2(contains, test::read_text(box.path("r.json")), "\"driver-not-initialized\"");
  EXPECT_EQ(box.cudatrace({"report", "bad", "-o", "./bad"}).status, 2);
  EXPECT_EQ(test::read_text(box.path("bad")), story.bytes());
}

TEST(Verbs, DumpEscapesTextAndFiltersFailures) {
  const test::Sandbox box;
  Story story = ten_allocations();
  story.call("cuModuleGetFunction", {.arguments = {{"name", 1}}, .result = 500});
  story.writer.item(ItemType::text, "\033[2Jname");
  write_file(box.path("t"), story.bytes());
  const std::string text = box.cudatrace({"dump", "t"}).out;
  EXPECT_PRED2(contains, text, "cuMemAlloc(bytesize=4096) = 0 {dptr=0xa00000}");
  EXPECT_FALSE(contains(text, "\033"));
  const std::string json = box.cudatrace({"dump", "t", "--failures", "--format", "jsonl"}).out;
  EXPECT_EQ(std::ranges::count(json, '\n'), 1);
  EXPECT_PRED2(contains, json, R"("arguments":{"hmod":"NULL","name":"\u001b[2Jname"},"result":500)");
}

TEST(Verbs, ExtractUnpacksAndStaysInItsFolder) {
  const test::Sandbox box;
  Story story;
  const std::string ptx = ".version 7.0\n.target sm_75\n";
  Id id = 0;
  for (const std::string& code : {ptx + '\0', test::read_text(test::built("scenarios/kernels.fatbin"))}) {
    story.writer.record(format::Image{.id = ++id});
    story.writer.record(format::ImageContents{.image = id}).item(ItemType::device_code, code);
  }
  story.writer.record(format::JitLog{.image = 1}).item(ItemType::log, "error");
  story.writer.record(format::Compilation{}).item(ItemType::path, "../../up $(x).cu").item(ItemType::source, "int x;");
  write_file(box.path("t"), story.bytes());
  EXPECT_EQ(box.cudatrace({"extract", "t", "-o", "a/b"}).out,
            "a/b/image-1.ptx\na/b/image-2.fatbin\na/b/image-2.1.sm_90.cubin\na/b/image-2.2.compute_75.ptx\n"
            "a/b/jit-1.image-1.log\na/b/compilation-1.1.up___x_.cu\n");
  EXPECT_EQ(test::read_text(box.path("a/b/image-1.ptx")), ptx);
  EXPECT_PRED2(contains, test::read_text(box.path("a/b/image-2.2.compute_75.ptx")), ".entry _Z5emptyv");
}

}  // namespace
}  // namespace cudatrace
