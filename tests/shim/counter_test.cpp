#include <csignal>
#include <set>

#include "shim/format/counter.h"
#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Counter : public ShimTest {
 protected:
  Counter() { box.variables["FAKE_DRIVER"] = "counter=begun"; }
};

TEST_F(Counter, IsNotReadWhileAnotherThreadEndsItsContext) {
  expect_unchanged(workload("resets_beside_launches"), "ok");
  const auto counters = only_trace().records<format::LaunchCounter>();
  EXPECT_GE(counters.size(), 20U);
  for (const format::LaunchCounter& counter : counters) EXPECT_EQ(counter.state, format::LaunchCounter::State::ended);
}

TEST_F(Counter, GivesEachThreadsLaunchesTheirOwnTickets) {
  for (const char* driver : {"counter=begun", "counter=begun,channels=2"}) {
    const Sandbox run({{"FAKE_DRIVER", driver}});
    ASSERT_EQ(run.trace(workload("launches_from_threads")).status, 0);
    const auto trace = read_whole_trace(run.trace_files().at(0));
    // The fake keeps a stream on one channel.
    std::map<uint64_t, std::set<int>> channels;
    std::set<std::pair<int, uint32_t>> exact;
    for (const Call* launch : calls_to(*trace, "cuLaunchKernel")) {
      if (launch->ticket) channels[(*launch)[Role::stream]].insert(launch->ticket.channel);
      EXPECT_TRUE(!launch->ticket.is_exact() || exact.emplace(launch->ticket.channel, launch->ticket.last).second);
    }
    EXPECT_GT(exact.size(), 400U) << driver;
    for (const auto& [stream, used] : channels) EXPECT_EQ(used.size(), 1U) << driver;
  }
}

TEST_F(Counter, AddsNoThreadAndLeavesAForkedChildAlone) {
  box.variables["CUDATRACE_MARKS"] = "auto";
  expect_unchanged(workload("launches_and_forks"), "status 0, 2 threads");
}

TEST_F(Counter, IsFoundUnderAFilterThatForbidsReadingProcesses) {
  expect_unchanged(workload("launches_in_a_sandbox"), "ok");
  EXPECT_TRUE(calls_to(only_trace(), "cuLaunchKernel").at(0)->ticket.is_exact());
}

TEST_F(Counter, IsReadDuringAWaitThatNeverEnds) {
  Child child = box.start(Sandbox::traced(workload("waits_for_a_stuck_kernel")));
  ASSERT_TRUE(child.prints("waiting"));
  EXPECT_TRUE(eventually([&] {
    const Trace live("live", read_trace_file(box.trace_files().at(0)));
    return live.records<format::StreamTickets>().at(0).read != 0;
  }));
  kill(child.pid(), SIGKILL);
  EXPECT_EQ(child.wait().signal, SIGKILL);
  const Trace& trace = only_trace();
  const format::Ticket stuck = calls_to(trace, "cuLaunchKernel").at(1)->ticket;
  EXPECT_EQ(trace.records<format::LaunchCounter>().at(0).begun.at(stuck.channel), stuck.last);
  EXPECT_EQ(trace.records<format::StreamTickets>().at(0).latest_in_running_slot, stuck);
}

}  // namespace
}  // namespace cudatrace::test
