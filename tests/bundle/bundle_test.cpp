#include <filesystem>
#include <random>

#include "analyzer/bundle/trace_copy.h"
#include "analyzer/bundle/zip.h"
#include "tests/bundle/stories.h"

namespace cudatrace {
namespace {

using test::Sandbox;

// With sizes that do not compress.
void copy_many_times(Story& story, size_t count) {
  std::mt19937_64 random(story.process.pid);
  story.writer.begin_block(1, 0);
  for (size_t i = 0; i < count; ++i) {
    story.call("cuMemcpyHtoD_v2", {.arguments = {{"dstDevice", random()}, {"ByteCount", random()}}});
  }
}

std::string said_in(const std::vector<std::string>& sentences) { return joined(sentences, "\n"); }

TEST(Bundle, DropsRoutineCallsFirstAndLeavesAGap) {
  Story story;
  copy_many_times(story.start(), 3000);
  story.launch(story.kernel("rare"), {.site = "once"});
  copy_many_times(story, 3000);
  const TraceInput input = ask_for_missing_device(story).input();
  EXPECT_TRUE(bundle_of({input}).manifest.notes.empty());

  const Bundle bundle = bundle_of({input}, {.size_limit = 30'000});
  EXPECT_LE(bundle.zip.size(), 30'000);
  const Report report = report_on(opened(bundle));
  EXPECT_EQ(verdicts(report), "error:device-ordinal");
  EXPECT_TRUE(contains(said_in(report.blind_spots), "routine calls"));
  const Trace trace("copy", opened(bundle).at(0).read());
  EXPECT_EQ(trace.gaps.size(), 2);
  EXPECT_EQ(std::ranges::count(trace.calls, "cuLaunchKernel", &Call::name), 1);
  EXPECT_THROW(bundle_of({input}, {.size_limit = 1000}), InputError);
}

TEST(Bundle, ThinsTheCallsOutsideRingsWhenTheyAreVeryMany) {
  Story story;
  story.start();
  for (uint64_t i = 0; i < 21'000; ++i) story.call("cuMemcpyHtoD_v2", {.arguments = {{"ByteCount", i}}});
  const Trace whole("whole", ask_for_missing_device(story).bytes());
  EXPECT_FALSE(copy_trace(whole, {.size_limit = 100'000}));
  const std::string bytes = copy_trace(whole, {.call_window = 10, .size_limit = 100'000}).value().bytes;
  EXPECT_EQ(Trace("copy", bytes).gaps.size(), 1);
  EXPECT_EQ(verdicts(report_on({trace_in_memory("copy", bytes)})), "error:device-ordinal");
}

TEST(Bundle, TheEstimateOfALargeMembersSizeIsClose) {
  std::mt19937_64 random(1);
  std::string bytes(5 << 20, '\0');
  for (size_t at = 0; at < bytes.size(); at += at < bytes.size() / 2 ? 64 : 16) bytes[at] = static_cast<char>(random());
  ZipWriter zip(bytes.size());
  zip.add("a", bytes);
  const auto size = static_cast<double>(zip.finish().size());
  EXPECT_NEAR(static_cast<double>(zipped_size("a", bytes)), size, size / 10);
}

TEST(Bundle, EvenHarshThinningKeepsTheCausesOfRecordedTraces) {
  uint64_t dropped = 0;
  for (const std::string& sample : list_traces_at(SOURCE_FOLDER "/tests/recorded").archives) {
    const std::vector<TraceInput> whole = find_traces({sample});
    std::vector<TraceInput> thinned = whole;
    for (TraceInput& input : thinned) {
      const TraceCopy copy = copy_trace(Trace(input.name, input.read()), {.call_window = 3, .object_count = 3}).value();
      dropped += copy.dropped_calls;
      input.read = [copy] { return copy.bytes; };
    }
    EXPECT_EQ(verdicts(report_on(thinned)), verdicts(report_on(whole))) << sample;
  }
  EXPECT_GT(dropped, 0);
}

TEST(Bundle, ThenDropsRanksThatRepeatAnother) {
  std::vector<TraceInput> ranks;
  for (int rank = 0; rank < 24; ++rank) {
    Story story;
    story.host = fmt::format("blade{}", rank / 2);
    story.run = "slurm-7.0";
    story.process.pid = 100 + rank;
    story.process.rank = rank;
    story.process.world_size = 25;
    copy_many_times(story.start(), 100);
    ranks.push_back(rank == 23 ? ask_for_missing_device(story).input() : story.exit(0).input());
  }
  const Report whole = report_on(opened(bundle_of(ranks)));
  ASSERT_EQ(whole.processes.size(), 24);
  EXPECT_EQ(whole.processes[0].host, whole.processes[1].host);
  EXPECT_NE(whole.processes[1].host, whole.processes[2].host);

  const Bundle bundle = bundle_of(ranks, {.size_limit = 30'000});
  EXPECT_LE(bundle.zip.size(), 30'000);
  const Report report = report_on(opened(bundle));
  ASSERT_EQ(verdicts(report), "error:device-ordinal");
  EXPECT_EQ(report.processes.at(report.findings[0].processes.at(0)).rank, 23);
  EXPECT_LT(report.processes.size(), 24);
  EXPECT_TRUE(contains(said_in(report.blind_spots), "-22), each with the same findings"))
      << said_in(report.blind_spots);
  EXPECT_TRUE(contains(said_in(report.job_notes), "No trace from rank 24 of 25")) << said_in(report.job_notes);
}

TEST(Bundle, LastOfAllDropsSmallAllocations) {
  Story story;
  story.start().allocate(0x7f00'0000'0000, uint64_t{1} << 30);
  std::mt19937_64 random(1);
  for (int i = 0; i < 10'000; ++i) story.object(ObjectKind::device_memory, random() >> 1, 8).flags = random();
  const Bundle bundle = bundle_of({ask_for_missing_device(story).input()}, {.size_limit = 80'000});
  EXPECT_LE(bundle.zip.size(), 80'000);
  const Trace trace("copy", opened(bundle).at(0).read());
  EXPECT_EQ(std::ranges::count(trace.objects, uint64_t{1} << 30, &Object::size), 1);
  EXPECT_EQ(trace.objects.size() + trace.dropped(format::Dropped::live_objects), 10'002);
}

TEST(Bundle, KeepsPointerArgumentsAndWithholdsScalars) {
  constexpr uint64_t kData = 0x7f00'0000'0000;
  constexpr uint64_t kScalar = 0x5ec2e7'5ec2e7;
  Story story;
  story.start().allocate(kData, 4096);
  const std::vector<uint64_t> given = {0xbad, kScalar, 0, kData + 8, kScalar};
  for (const char* name : {"_Z1kPfmm4Pair", "plain"}) {
    const format::CallKey key = story.launch(story.kernel(name, {0, 8, 8, 8, 16, 8, 24, 16}));
    story.writer.words(given, ItemType::kernel_arguments);
    story.writer.record(format::Pointer{.call = key, .address = kScalar});
  }
  const TraceInput input = story.exit(0).input();
  EXPECT_TRUE(contains(unzipped(bundle_of({input}, {.images = true})), bytes_of(kScalar)));
  const Bundle bundle = bundle_of({input});
  EXPECT_FALSE(contains(unzipped(bundle), bytes_of(kScalar)));

  const Trace trace("copy", opened(bundle).at(0).read());
  const Words typed = trace.calls.rbegin()[1].items.words(ItemType::kernel_arguments);
  const Words untyped = trace.calls.back().items.words(ItemType::kernel_arguments);
  EXPECT_EQ(typed[0], 0xbad);
  EXPECT_NE(typed[2], 0);
  EXPECT_EQ(typed[3], kData + 8);
  EXPECT_EQ(typed[1], typed[4]);
  EXPECT_NE(untyped[1], 0);
  EXPECT_EQ(untyped[2], 0);
}

TEST(Bundle, SaysThatItLacksScalarsWhereAKernelFaulted) {
  const auto says_so = [](int result, bool images) {
    Story story;
    story.start().launch(story.kernel("_Z1km", {0, 8}));
    story.writer.words({77}, ItemType::kernel_arguments);
    story.call("cuCtxSynchronize", {.result = result});
    const Report report = report_on(opened(bundle_of({story.exit(1).input()}, {.images = images})));
    return contains(said_in(report.blind_spots), "--images");
  };
  EXPECT_TRUE(says_so(700, false));
  EXPECT_FALSE(says_so(700, true));
  EXPECT_FALSE(says_so(0, false));
}

TEST(Bundle, SaysThatItsTraceWasCutOff) {
  Story story;
  copy_many_times(ask_for_missing_device(story.start()), 10);
  const std::string bytes = story.bytes();
  const Bundle bundle = bundle_of({trace_in_memory("cut", bytes.substr(0, bytes.size() - 20))});
  EXPECT_TRUE(contains(said_in(report_on(opened(bundle)).blind_spots), "cut off"));
  EXPECT_TRUE(contains(said_in(report_on(opened(bundle_of(opened(bundle)))).blind_spots), "cut off"));
}

std::string last_line(std::string_view text) { return std::string(split(text, '\n').back()); }

TEST(Bundle, RunOffersOneAfterAFailureOnly) {
  Sandbox box(test::Variables{{"FAKE_INJECT", "cuMemAlloc=2"}});
  test::Words command = {test::built("bin/cudatrace"), "run", "--"};
  std::ranges::copy(test::scenario("healthy", "copies_and_launches"), std::back_inserter(command));
  const test::Outcome failed = box.run_untraced(command);
  EXPECT_EQ(failed.status, 1);
  const std::string bundle = last_line(failed.err);
  EXPECT_TRUE(box.diagnose(bundle).states({"cuMemAlloc", "copies_and_launches", "host-[0-9a-f]{8}"}));
  EXPECT_EQ(std::filesystem::status(bundle).permissions(), std::filesystem::perms{0600});
  EXPECT_EQ(box.diagnose().process_count(), 1);
  EXPECT_TRUE(contains(box.cudatrace({"triage", "trace"}).out, "1 trace in 1 group"));

  box.variables.erase("FAKE_INJECT");
  EXPECT_FALSE(contains(box.run_untraced(command).err, ".zip"));
}

TEST(Bundle, RemembersThatTheProcessWasRunning) {
  Sandbox box(test::Variables{{"FAKE_INJECT", "cuMemcpyDtoH=block"}});
  const test::Child child = box.start(Sandbox::traced(test::scenario("healthy", "copies_and_launches")));
  ASSERT_TRUE(test::eventually([&] { return contains(box.cudatrace({"report", "trace"}).out, "cuMemcpyDtoH"); }));
  ASSERT_EQ(box.cudatrace({"bundle", "trace", "-o", "hang.zip"}).status, 0);
  EXPECT_TRUE(box.diagnose("hang.zip").states({"running", "cuMemcpyDtoH"}));
  EXPECT_TRUE(box.diagnose("hang.zip").is_clean());
}

TEST(Bundle, AStrippedProgramGainsNamesFromItsOwnDebugFile) {
  Sandbox box(test::Variables{{"FAKE_INJECT", "cuMemAlloc=2"}});
  const std::string program = test::built("scenarios/bin/healthy");
  const std::string script = "mkdir right wrong && strip -o app \"$0\" && cp \"$0\" right/x && cp \"$1\" wrong/app";
  ASSERT_EQ(box.run_plain({"sh", "-c", script, program, test::built("scenarios/bin/state")}).status, 0);
  ASSERT_EQ(box.trace({"./app", "copies_and_launches"}).status, 1);
  const test::Outcome bundled = box.cudatrace({"bundle", "trace", "-o", "b.zip"});
  EXPECT_TRUE(contains(bundled.out, "manifest.json") && contains(bundled.out, "app.host-")) << bundled;
  std::filesystem::copy_file(box.path("wrong/app"), box.path("app"), std::filesystem::copy_options::overwrite_existing);

  const auto names_source = [&](const test::Words& arguments) {
    return contains(box.cudatrace(arguments).out, ".cpp:");
  };
  EXPECT_FALSE(names_source({"report", "b.zip"}));
  EXPECT_FALSE(names_source({"report", "b.zip", "--symbols", "wrong"}));
  EXPECT_TRUE(names_source({"report", "b.zip", "--symbols", "right"}));
  ASSERT_EQ(box.cudatrace({"bundle", "b.zip", "-o", "named.zip", "--symbols", "right"}).status, 0);
  EXPECT_TRUE(names_source({"report", "named.zip"}));
  EXPECT_EQ(box.cudatrace({"bundle", "b.zip", "-o", "./b.zip"}).status, 2);
}

}  // namespace
}  // namespace cudatrace
