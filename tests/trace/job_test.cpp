#include <gtest/gtest.h>

#include <csignal>

#include "analyzer/model/process/process.h"
#include "analyzer/support/text.h"
#include "tests/support/sandbox.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

Story rank_of(int rank, int world_size, const std::string& host = "node") {
  Story story;
  story.process.pid = 1000 + rank;
  story.process.rank = rank;
  story.process.world_size = world_size;
  story.host = host;
  return story.start();
}

Story& fail_after(Story& story, Time delay) {
  story.now += delay;
  story.call("cuDeviceGet", {.arguments = {{"ordinal", 8}}, .result = 101});
  return story.exit(1);
}

Story started_at(uint64_t seconds, uint32_t pid, const std::string& run) {
  Story story;
  story.process.wall_time_ns += seconds * kSecond;
  story.process.pid = pid;
  story.run = run;
  return story.start();
}

std::string notes_of(const Report& report) { return joined(report.job_notes, "\n"); }

TEST(Job, OneReportCoversFiveHundredAndTwelveTraces) {
  const test::Sandbox box;
  for (int rank = 0; rank < 516; ++rank) {
    if (rank == 7 || (rank >= 100 && rank <= 102)) continue;
    Story story = rank_of(rank, 516, "node" + std::to_string(rank / 8));
    box.write(std::to_string(rank) + ".cudatrace", fail_after(story, rank == 300 ? 0 : 3 * kSecond).bytes());
  }
  const Report report = report_on(find_traces({box.path()}));
  ASSERT_EQ(verdicts(report), "error:device-ordinal");
  EXPECT_EQ(report.findings[0].occurrences, 512U);
  ASSERT_EQ(report.findings[0].processes.size(), 512U);
  EXPECT_EQ(report.processes.at(report.findings[0].processes[0]).rank, 300);
  EXPECT_PRED2(contains, notes_of(report), "Rank 300 (pid 1300 on node37) failed first.");
  EXPECT_PRED2(contains, notes_of(report), "ranks 7, 100-102 of 516");
}

TEST(Job, OnlyOneClockTellsWhichOfTwoCloseFailuresWasFirst) {
  for (const std::string host : {"node", "other"}) {
    Story first = rank_of(0, 2);
    Story second = rank_of(1, 2, host);
    const Report report = report_on({fail_after(first, 2000).input(), fail_after(second, 1000).input()});
    EXPECT_PRED2(contains, notes_of(report), host == "node" ? "Rank 1" : "too close together");
  }
}

TEST(Job, ARankKilledWhileItWaitsForAFailedOneIsABystander) {
  Story failed = rank_of(0, 2);
  Story waiting = rank_of(1, 2);
  const Id wait = waiting.function("cuStreamSynchronize");
  waiting.writer.record(format::Thread{.thread = 1, .driver = {waiting.now, wait}});
  waiting.status.end = format::End::signalled;
  waiting.status.code = SIGTERM;
  waiting.status.end_time = waiting.now + 600 * kSecond;
  EXPECT_EQ(verdicts(report_on({fail_after(failed, 0).input(), waiting.input()})),
            "error:device-ordinal note:call-unfinished");
}

TEST(Job, AReusedFolderGivesItsLatestRun) {
  Story old = started_at(0, 1, "first");
  TraceInput earlier = fail_after(old, 0).input();
  const std::vector<TraceInput> latest = {started_at(10, 2, "second").exit(0).input(),
                                          started_at(20, 3, "second").exit(0).input()};
  const Report report = report_on({latest[0], earlier, latest[1]});
  EXPECT_EQ(verdicts(report), "");
  EXPECT_EQ(report.processes.size(), 2U);
  EXPECT_PRED2(contains, notes_of(report), "1 earlier run was left out");
  earlier.named = true;
  EXPECT_EQ(verdicts(report_on({earlier, latest[0]})), "error:device-ordinal");
}

TEST(Job, RunsThatOverlapOrCompleteAWorldAreOneJob) {
  Story server = started_at(0, 1, "a");
  server.now += 30 * kSecond;
  EXPECT_EQ(report_on({server.exit(0).input(), started_at(10, 2, "b").exit(0).input()}).processes.size(), 2U);
  std::vector<TraceInput> inputs;
  for (const int rank : {0, 1, 0, 1}) {
    Story story = rank_of(rank, 2);
    story.process.wall_time_ns += inputs.size() * kSecond;
    inputs.push_back(story.exit(0).input());
  }
  EXPECT_EQ(report_on(inputs).processes.size(), 2U);
}

TEST(Job, AWorkerThatHandsItsErrorToItsParentIsJudgedByTheParentsEnd) {
  for (const int status : {0, 1}) {
    Story parent = started_at(0, 1, "run");
    Story worker = started_at(0, 2, "run");
    worker.ancestors = {1};
    worker.launch(worker.kernel("work"));
    worker.call("cuStreamCreate", {.result = 1});
    parent.now = worker.exit(0).now;
    EXPECT_EQ(verdicts(report_on({parent.exit(status).input(), worker.input()})),
              status == 0 ? "warning:unknown" : "error:unknown");
  }
}

TEST(Job, ACompilersFailureIsJudgedByTheProgramThatRanIt) {
  Story compiler = started_at(0, 3, "run");
  compiler.process.flags = format::Process::kCompiler;
  compiler.ancestors = {2, 1};
  fail_after(compiler, 0);
  EXPECT_TRUE(compiler.report().has_error());
  EXPECT_TRUE(report_on({started_at(0, 1, "run").exit(1).input(), compiler.input()}).has_error());
  const Report report = report_on({started_at(0, 1, "run").exit(0).input(), compiler.input()});
  EXPECT_EQ(verdicts(report), "");
  EXPECT_PRED2(contains, report.handled.at(0).reason, "ran the compiler carried on");
}

TEST(Job, ALiveProcessShowsItsWaitWithAnAge) {
  const test::Sandbox box(test::Variables{{"FAKE_INJECT", "cuCtxSynchronize=block"}});
  const test::Child child = box.start(test::Sandbox::traced(test::scenario("healthy", "compiles_ptx")));
  ProcessSummary process;
  ASSERT_TRUE(test::eventually([&] {
    try {
      process = report_on(find_traces({box.path("trace")})).processes.at(0);
    } catch (const InputError&) {
      return false;
    }
    return !process.unfinished.empty() && process.unfinished[0].function == "cuCtxSynchronize";
  }));
  // That reading may have passed the log before the kernel's name was in it.
  process = report_on(find_traces({box.path("trace")})).processes.at(0);
  EXPECT_EQ(process.state, ProcessSummary::State::running);
  EXPECT_TRUE(process.unfinished.at(0).age_ns.has_value());
  EXPECT_EQ(process.pending_kernels, std::vector<std::string>{"step"});
}

}  // namespace
}  // namespace cudatrace
