// A real dump, beside a trace of the run that could have left it.
#include <gtest/gtest.h>

#include <algorithm>
#include <chrono>
#include <csignal>
#include <filesystem>

#include "analyzer/render/render.h"
#include "analyzer/support/text.h"
#include "shim/format/ending.h"
#include "tests/support/sandbox.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

namespace fs = std::filesystem;
using test::Sandbox;

// These are in the dump.
constexpr uint64_t kDumpedContext = 0x55e73f7f3a80;
constexpr uint32_t kDumpedThread = 4673;
constexpr uint64_t kDumpedSecond = 0x6b2e7bc8;
constexpr uint64_t kDumpedTable = 0x7fc3bbe00000;
constexpr uint64_t kDumpedIndex = uint64_t{1} << 36;
constexpr uint64_t kOneSecond = 1'000'000'000;
constexpr int kIllegalAddress = 700;

class DumpedRun : public testing::Test {
 protected:
  DumpedRun() {
    story.process.pid = story.thread = kDumpedThread;
    story.process.wall_time_ns = kDumpedSecond * kOneSecond;
  }

  void start(uint64_t context = kDumpedContext) {
    story.environment({"CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1", "CUDA_COREDUMP_FILE=" + dump_name});
    story.start().context = context;
    story.object(ObjectKind::context, context);
    story.allocate(kDumpedTable, 4096);
    advance = story.kernel("_Z7advancePf");
    look_up = story.kernel("_Z7look_upPKflPf", {0, 8, 8, 8, 16, 8});
  }

  void launch_look_up(uint64_t index, const std::string& site, uint64_t blocks = 8) {
    story.launch(look_up, {.arguments = {{"gridDimX", blocks}}, .site = site});
    story.writer.words({kDumpedTable, index, kDumpedTable}, ItemType::kernel_arguments);
  }

  void launch_all() {
    story.launch(advance);
    launch_look_up(7, "other_index");
    launch_look_up(kDumpedIndex, "guilty_site");
    launch_look_up(kDumpedIndex, "other_shape", 2);
    story.launch(advance);
  }

  void fail_in_wait() {
    story.call("cuCtxSynchronize", {.result = kIllegalAddress});
    story.exit(1);
  }

  Report report() {
    fs::create_directories(box.path("trace"));
    const std::string path = box.write(dump_file, dump);
    fs::last_write_time(path,
                        std::chrono::file_clock::from_sys(std::chrono::sys_time(std::chrono::nanoseconds(written))));
    box.write("trace/app.cudatrace", story.bytes());
    return report_on(find_traces({box.path("trace")}));
  }

  // The report of a run that must not take the dump for its own.
  void expect_dump_unused() {
    launch_all();
    fail_in_wait();
    const Report made = report();
    ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
    EXPECT_EQ(made.findings[0].confidence, Confidence::likely);
    EXPECT_TRUE(contains(words_of(made.findings[0]), "none was found")) << words_of(made.findings[0]);
    EXPECT_FALSE(contains(render(made, Format::text), "native.cu"));
  }

  Sandbox box;
  Story story;
  Id advance = 0;
  Id look_up = 0;
  std::string dump = test::read_text(DUMPS "/one_thread_reads_wild.nvcudmp");
  std::string dump_name = box.path("core [1]_%t_%h_%p");
  std::string dump_file = "core [1]_1798208456_node_4673";
  uint64_t written = kDumpedSecond * kOneSecond + 500;
};

TEST_F(DumpedRun, TheDumpPicksTheLaunchByKernelShapeAndArguments) {
  start();
  launch_all();
  fail_in_wait();
  const Report made = report();
  ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
  const Finding& finding = made.findings[0];
  EXPECT_EQ(finding.confidence, Confidence::proven);
  EXPECT_TRUE(finding.summary.starts_with("look_up") && finding.summary.ends_with("(at native.cu:156)"))
      << finding.summary;
  EXPECT_EQ(finding.stack.at(0).function, "guilty_site");
  EXPECT_EQ(finding.evidence.at(0).text, "The GPU's core dump shows an illegal address, in block 3, thread 5.");
  for (const char* rerun : {"--sync", "--core", "compute-sanitizer"}) {
    EXPECT_FALSE(contains(render(made, Format::text), rerun)) << rerun;
  }
}

TEST_F(DumpedRun, ADumpIsFoundInsideOrAboveItsPrivateFolderWhereverTheTraceHasMoved) {
  dump_name = box.path("first/cudatrace-core-x/core_%p");
  start();
  launch_all();
  fail_in_wait();
  for (const char* folder : {"first/cudatrace-core-x", "first", "trace/cudatrace-core-x", "trace"}) {
    dump_file = std::string(folder) + "/core_4673";
    EXPECT_TRUE(report().findings.at(0).summary.ends_with("(at native.cu:156)")) << folder;
    fs::remove(box.path(dump_file));
  }
}

TEST_F(DumpedRun, AnAbortBeforeAnyCallFailsIsTheFaultAndNoUnfinishedCall) {
  start();
  launch_all();
  story.writer.record(format::Thread{.ring = 1,
                                     .thread = story.thread,
                                     .driver = {.start = story.now, .function = story.function("cuCtxSynchronize")}});
  for (const format::End end : {format::End::unknown, format::End::signalled}) {
    story.status.end = end;
    story.status.code = SIGABRT;
    const Report made = report();
    ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
    EXPECT_EQ(made.findings[0].confidence, Confidence::proven);
    EXPECT_EQ(made.findings[0].stack.at(0).function, "guilty_site");
    EXPECT_TRUE(contains(words_of(made.findings[0]), "the driver aborts"));
    EXPECT_FALSE(contains(words_of(made.findings[0]), "innocent"));
  }
}

TEST_F(DumpedRun, AFaultThatSkipAbortHidIsStillReported) {
  start();
  launch_all();
  story.call("cuCtxSynchronize");
  story.exit(0);
  const Report made = report();
  ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
  EXPECT_EQ(made.findings[0].stack.at(0).function, "guilty_site");
  EXPECT_TRUE(contains(words_of(made.findings[0]), "skip_abort"));
}

TEST_F(DumpedRun, ALaunchWithOtherArgumentsIsNotProven) {
  start();
  launch_look_up(7, "other_index");
  fail_in_wait();
  const Finding finding = report().findings.at(0);
  EXPECT_EQ(finding.confidence, Confidence::likely);
  EXPECT_TRUE(contains(words_of(finding), "No recorded launch has the arguments"));
}

TEST_F(DumpedRun, AKernelThatTheTraceLacksClearsTheOthers) {
  start();
  story.launch(advance);
  fail_in_wait();
  const Finding finding = report().findings.at(0);
  EXPECT_TRUE(contains(finding.summary, "look_up")) << finding.summary;
  EXPECT_FALSE(contains(words_of(finding), "advance"));
}

TEST_F(DumpedRun, WithoutLinesItGivesTheOffsetAndHowToBuild) {
  dump.replace(dump.find(".debug_line"), 6, ".other");
  start();
  launch_all();
  fail_in_wait();
  const std::string text = render(report(), Format::text);
  for (const char* part : {"look_up+0xd0", "-lineinfo", "block 3"}) EXPECT_TRUE(contains(text, part)) << text;
}

TEST_F(DumpedRun, ADumpThatMovedWithItsTraceIsFound) {
  dump_name = "/no/such/folder/core.%p";
  dump_file = "trace/core.4673";
  written += 86'400 * kOneSecond;
  start();
  launch_all();
  fail_in_wait();
  EXPECT_TRUE(contains(report().findings.at(0).summary, "native.cu:156"));
}

TEST_F(DumpedRun, ADumpOfAnotherContextIsNotUsed) {
  start(kDumpedContext + 0x1000);
  expect_dump_unused();
}

TEST_F(DumpedRun, ADumpOfAForkedSiblingIsNotUsed) {
  story.process.pid = story.thread = kDumpedThread + 1;
  dump_name = box.path(dump_file);
  start();
  expect_dump_unused();
}

TEST_F(DumpedRun, ADumpFromEarlierInTheSameSecondIsNotUsed) {
  story.process.wall_time_ns = written + 1;
  start();
  expect_dump_unused();
}

TEST_F(DumpedRun, ACopyOfAnEarlierRunsDumpIsNotUsed) {
  story.process.wall_time_ns += 60 * kOneSecond;
  written = story.process.wall_time_ns + 1;
  start();
  expect_dump_unused();
}

TEST_F(DumpedRun, ALaterRunsDumpIsNotUsed) {
  story.process.wall_time_ns -= 60 * kOneSecond;
  start();
  expect_dump_unused();
}

TEST_F(DumpedRun, ADumpThatIsCutShortIsNamedAndTheFindingStands) {
  dump.resize(dump.size() / 2);
  start();
  launch_all();
  fail_in_wait();
  const Report made = report();
  ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
  EXPECT_TRUE(contains(words_of(made.findings[0]), dump_file + " gave no line: it is cut short"));
}

class AbortedRun : public DumpedRun {
 protected:
  std::string verdicts_after_abort_in(Id binary) {
    dump_file = "elsewhere";
    launch_all();
    story.writer.record(format::Raised{
        .time = story.now, .stack = story.native_stack("aborts", binary), .kind = format::Raised::Kind::abort});
    return verdicts(report());
  }
};

TEST_F(AbortedRun, TheDriversAbortIsAFaultEvenWhenItsDumpIsGone) {
  start();
  EXPECT_EQ(verdicts_after_abort_in(1), "error:aborted-after-core-dump");
}

TEST_F(AbortedRun, TheProgramsOwnAbortIsNot) {
  start();
  EXPECT_EQ(verdicts_after_abort_in(story.binary("/opt/app")), "");
}

TEST_F(DumpedRun, ABundleKeepsTheConclusionAndNotTheDump) {
  start();
  launch_all();
  report();
  ASSERT_EQ(box.cudatrace({"bundle", "trace", "-o", "bundle.zip"}).status, 0);
  fs::remove(box.path(dump_file));
  const Report made = report_on(find_traces({box.path("bundle.zip")}));
  ASSERT_EQ(verdicts(made), "error:kernel-illegal-address");
  EXPECT_EQ(made.findings[0].confidence, Confidence::proven);
  EXPECT_EQ(made.findings[0].stack.at(0).function, "guilty_site");
  EXPECT_TRUE(contains(made.findings[0].summary, "native.cu:156"));
  const std::string bundled = find_traces({box.path("bundle.zip")}).at(0).read();
  EXPECT_FALSE(contains(bundled, ".cudbg"));
}

TEST_F(DumpedRun, ThePageLeadsWithTheLaunchesByStream) {
  start();
  story.launch(advance, {.arguments = {{"hStream", 0x5000}}});
  for (int i = 0; i < 1000; ++i) story.launch(advance);
  launch_all();
  fail_in_wait();
  const Report made = report();
  const Timeline& timeline = made.details.timeline;
  EXPECT_EQ(timeline.streams, (std::vector<std::string>{"0x5000", "default stream"}));
  ASSERT_EQ(timeline.launches.size(), 44U);
  EXPECT_EQ(timeline.launches[1].skipped_before, 962U);
  EXPECT_EQ(timeline.launches[41].part, Timeline::Part::guilty);
  EXPECT_EQ(std::ranges::count(timeline.launches, Timeline::Part::bystander, &Timeline::Launch::part), 43);
  const std::string page = render(made, Format::html);
  EXPECT_LT(page.find("<rect class=\"guilty\""), page.find("The calls before the failure"));
  EXPECT_TRUE(contains(page, "<summary>cuLaunchKernel <b>advance(float*)</b>"));
}

TEST(RunCore, AsksForALightDumpBesideTheTracesAndNeverHidesTheFault) {
  const Sandbox box{{"CUDA_COREDUMP_GENERATION_FLAGS", "skip_abort"}, {"CUDA_ENABLE_CPU_COREDUMP_ON_EXCEPTION", "0"}};
  const std::string variables = box.cudatrace({"run", "--core", "env"}).out;
  EXPECT_TRUE(contains(variables, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION=1\n"));
  EXPECT_TRUE(contains(variables, "CUDA_COREDUMP_FILE=" + box.path("trace") + "/cudatrace-core-"));
  EXPECT_TRUE(contains(variables, "/core_%t_%h_%p.nvcudmp\n"));
  EXPECT_TRUE(contains(variables, "skip_global_memory"));
  EXPECT_FALSE(contains(variables, "skip_abort") || contains(variables, "ON_EXCEPTION=0"));
  EXPECT_FALSE(contains(box.cudatrace({"run", "env"}).out, "CUDA_ENABLE_COREDUMP_ON_EXCEPTION"));
}

TEST(RunCore, LeavesADumpThatGoesToACommandAlone) {
  const Sandbox box{{"CUDA_COREDUMP_FILE", "|gzip"}};
  EXPECT_TRUE(contains(box.cudatrace({"run", "--core", "env"}).out, "CUDA_COREDUMP_FILE=|gzip\n"));
}

}  // namespace
}  // namespace cudatrace
