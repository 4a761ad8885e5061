// Where traces go, and many processes in one folder.
#include <sys/stat.h>
#include <unistd.h>

#include <array>
#include <set>

#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Jobs : public ShimTest {
 protected:
  Jobs() { box.variables["CUDATRACE_QUIET"] = Sandbox::kUnset; }
};

TEST_F(Jobs, OneLineSaysWhereTheTraceIs) {
  box.variables["CUDATRACE_OUTPUT"] = Sandbox::kUnset;
  const Outcome outcome = box.trace(workload("works_briefly"));
  EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome;
  EXPECT_TRUE(contains(outcome.err, "cudatrace-out")) << outcome;
  EXPECT_EQ(box.trace_files("cudatrace-out").size(), 1U);
}

TEST_F(Jobs, ATemporaryFolderStandsInForTheDefault) {
  box.variables["CUDATRACE_OUTPUT"] = Sandbox::kUnset;
  box.write("cudatrace-out", "a file is in the way");
  EXPECT_EQ(box.trace(workload("works_briefly")).status, 0);
  EXPECT_EQ(box.trace_files("..").size(), 1U);
}

TEST_F(Jobs, OnlyTheOwnerCanReadATrace) {
  box.trace({"sh", "-c", "umask 0; exec \"$0\" works_briefly", built("programs/workload")});
  struct stat status {};
  ASSERT_EQ(stat(box.trace_files().at(0).c_str(), &status), 0);
  EXPECT_EQ(status.st_mode & 0777, 0600U);
}

TEST_F(Jobs, TheFolderMayNameTheHostAndRank) {
  std::array<char, 256> host{};
  gethostname(host.data(), host.size());
  const Variables launchers = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                               {"PMI_RANK", "PMI_SIZE"},
                               {"SLURM_PROCID", "SLURM_NTASKS"},
                               {"RANK", "WORLD_SIZE"}};
  for (const auto& [rank, size] : launchers) {
    const Sandbox job({{rank, "3"}, {size, "4"}, {"CUDATRACE_OUTPUT", "a b/%h/rank%r"}});
    job.trace(workload("works_briefly"));
    EXPECT_EQ(job.trace_files("a b/" + std::string(host.data()) + "/rank3").size(), 1U) << rank;
  }
}

TEST_F(Jobs, ForkedWorkersAndExecEachGetAFile) {
  EXPECT_EQ(box.trace(workload("forks_workers_then_execs")).out, "failed with 1\n");
  std::multiset<uint32_t> pids;
  for (const std::string& file : box.trace_files()) {
    const auto trace = read_whole_trace(file);
    pids.insert(trace->process.pid);
    EXPECT_EQ(calls_to(*trace, "cuMemAlloc").size(), 1U) << file;
  }
  EXPECT_EQ(pids.size(), 4U);
  EXPECT_EQ(std::set(pids.begin(), pids.end()).size(), 3U);
  const Diagnosis diagnosis = box.diagnose();
  EXPECT_EQ(diagnosis.process_count(), 4U);
  EXPECT_TRUE(diagnosis.finds("copy-out-of-bounds"));
}

TEST_F(Jobs, AReusedFolderDoesNotMixTwoRuns) {
  box.trace(workload("overruns"));
  box.trace(workload("works_briefly"));
  EXPECT_EQ(box.trace_files().size(), 2U);
  EXPECT_TRUE(box.diagnose().is_clean());
}

TEST_F(Jobs, FourRanksUnderMpirunGiveOneLineAndOneFinding) {
  if (std::string_view(CUDATRACE_MPIRUN).empty()) GTEST_SKIP() << "needs mpirun";
  // mpirun ends the job at the first rank that fails, so each rank's shell hides the failure from it.
  const Outcome outcome = box.trace({CUDATRACE_MPIRUN, "--allow-run-as-root", "--oversubscribe", "-n", "4", "sh", "-c",
                                     "\"$0\" overruns; true", built("programs/workload")});
  EXPECT_EQ(outcome.status, 0) << outcome;
  EXPECT_EQ(std::ranges::count_if(split(outcome.err, '\n'), [](auto line) { return line.starts_with("cudatrace"); }), 1)
      << outcome;
  std::multiset<int> ranks;
  for (const std::string& file : box.trace_files()) ranks.insert(read_whole_trace(file)->process.rank);
  EXPECT_EQ(ranks, (std::multiset{0, 1, 2, 3}));
  const Diagnosis diagnosis = box.diagnose();
  EXPECT_EQ(diagnosis.process_count(), 4U);
  EXPECT_TRUE(diagnosis.finds("copy-out-of-bounds"));
}

}  // namespace
}  // namespace cudatrace::test
