// The program finishes as it would untraced, and what was recorded can be read.
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>

#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Survival : public ShimTest {
 protected:
  void expect_overrun_explained() {
    EXPECT_TRUE(box.diagnose().finds("copy-out-of-bounds", "proven", {}, {"overrun_a_buffer"}));
  }

  static void expect_works_beside(const std::string& preload) {
    for (const std::string& preloads : {preload + ":" + shim_path(), shim_path() + ":" + preload}) {
      Sandbox beside({{"LD_PRELOAD", preloads}, {"ASAN_OPTIONS", "detect_leaks=0"}});
      EXPECT_EQ(beside.run_untraced(workload("healthy_disk")), (Outcome{.status = 1, .out = "failed with 1\n"}))
          << preloads;
      beside.variables["LD_PRELOAD"] = Sandbox::kUnset;
      EXPECT_TRUE(beside.diagnose().finds("copy-out-of-bounds")) << preloads;
    }
  }

  // Once with the trouble there from the start, and once with it arriving after the trace was opened.
  static void expect_survives(const std::string& name, const Variables& variables = {}) {
    for (const bool late : {false, true}) {
      SCOPED_TRACE(name + (late ? ", late" : ", early"));
      Sandbox troubled(variables);
      troubled.variables["CUDATRACE_QUIET"] = Sandbox::kUnset;
      if (late) troubled.variables["WORKLOAD_LATE"] = "1";
      const Outcome outcome = troubled.trace(workload(name));
      EXPECT_EQ(outcome.status, 1) << outcome;
      EXPECT_EQ(outcome.out, "failed with 1\n");
      EXPECT_LE(std::ranges::count(outcome.err, '\n'), 2) << "it may say where it records, and once that it cannot\n"
                                                          << outcome;
      for (const std::string& file : troubled.trace_files()) read_whole_trace(file);
      if (!late || name == "deleted_folder") continue;
      EXPECT_GT(troubled.diagnose().calls(), 0U);
    }
  }
};

TEST_F(Survival, DeathAtARandomMomentLeavesAReadableTrace) {
  for (int round = 0; round < 16; ++round) {
    const int signal = std::array{SIGKILL, SIGSEGV, SIGABRT, SIGUSR1}.at(round % 4);  // the last one calls _exit(7)
    const Sandbox victim({{"CUDATRACE_MAX_SIZE", "2M"}});
    Child child = victim.start(Sandbox::traced(workload("works_until_killed")));
    ASSERT_TRUE(child.prints("working"));
    usleep(round * round * 100);  // the scheduler adds the randomness
    kill(child.pid(), signal);
    EXPECT_EQ(child.wait().status, signal == SIGUSR1 ? 7 : 128 + signal);
    EXPECT_FALSE(calls_to(*read_whole_trace(victim.trace_files().at(0)), "cuLaunchKernel").empty());
  }
}

TEST_F(Survival, DeathInsideACallNamesIt) {
  for (const std::string death : {"crash", "abort", "kill"}) {
    const Sandbox victim({{"FAKE_INJECT", "cuMemsetD8=" + death}});
    EXPECT_NE(victim.trace(workload("overruns")).signal, 0);
    EXPECT_TRUE(victim.diagnose().states({"cuMemsetD8", "overrun_a_buffer"})) << death;
  }
}

TEST_F(Survival, ACallThatHangsShowsInTheLiveTrace) {
  box.variables["FAKE_INJECT"] = "cuMemsetD8=block";
  const Child child = box.start(Sandbox::traced(workload("overruns")));
  EXPECT_TRUE(eventually([&] { return contains(box.cudatrace({"report", "trace"}).out, "cuMemsetD8"); }));
  EXPECT_TRUE(box.diagnose().states({"^running$"}));
}

TEST_F(Survival, NvmlThatHangsDoesNotHoldTheProgram) {
  box.variables.insert({{"FAKE_HOST", "nvml=block"}, {"FAKE_GPUS", "held=70G"}});
  expect_unchanged(workload("leaks_then_churns"), "failed with 2");
  EXPECT_EQ(std::ranges::count(only_trace().host_facts, "timeout", &HostFact::value), 1);
}

TEST_F(Survival, NvmlListsACrowdOnADriverWithLargerEntries) {
  box.variables.insert({{"FAKE_HOST", "module=535.54.03"}, {"FAKE_GPUS", "held=70G,holders=280"}});
  expect_unchanged(workload("leaks_then_churns"), "failed with 2");
  const Trace& trace = only_trace();
  const std::vector<uint64_t> words = trace.gpu_health.at(0).processes.all();
  ASSERT_EQ(words.size(), 2 * 64U);
  EXPECT_EQ(words[0], trace.process.pid);
  EXPECT_EQ(words.back(), uint64_t{256} << 20);
}

TEST_F(Survival, FullDisk) {
  expect_survives("full_disk");
  box.variables["WORKLOAD_LATE"] = "1";
  box.trace(workload("full_disk"));
  EXPECT_EQ(only_trace().status.write_error, ENOSPC);
  const std::string report = box.cudatrace({"report", "trace"}).out;
  EXPECT_TRUE(contains(report, "the disk was full")) << report;
  EXPECT_FALSE(contains(report, "no CUDA error")) << report;
}

TEST_F(Survival, ALockOnTheFolderStopsNothing) {
  box.variables["CUDATRACE_MAX_FOLDER"] = "1G";
  box.trace(workload("locks_the_folder"));
  EXPECT_EQ(only_trace().dropped(format::Dropped::records), 0U);
  expect_overrun_explained();
}

TEST_F(Survival, DeletedFolder) { expect_survives("deleted_folder"); }

TEST_F(Survival, FolderThatCannotBeWritten) {
  box.variables["CUDATRACE_QUIET"] = Sandbox::kUnset;
  for (const std::string& folder : {std::string("/proc/self/fd"), box.write("file", "") + "/trace"}) {
    box.variables["CUDATRACE_OUTPUT"] = folder;
    const Outcome outcome = box.trace(workload("healthy_disk"));
    EXPECT_EQ(outcome.out, "failed with 1\n");
    EXPECT_EQ(std::ranges::count(outcome.err, '\n'), 1) << outcome;
  }
}

TEST_F(Survival, FileSizeLimit) {
  for (const char* bytes : {"1000", "300000"}) expect_survives("file_size_limit", {{"WORKLOAD_COUNT", bytes}});
}

TEST_F(Survival, DescriptorLimit) {
  for (const char* count : {"3", "4", "6"}) expect_survives("descriptor_limit", {{"WORKLOAD_COUNT", count}});
}

TEST_F(Survival, AddressSpaceLimit) {
  expect_survives("address_space_limit", {{"WORKLOAD_COUNT", "60000000"}, {"FAKE_DRIVER", "address_space=0"}});
}

TEST_F(Survival, PoorFileSystemsLoseNothing) {
  for (const char* name : {"no_mmap", "no_memory_probe"}) {
    SCOPED_TRACE(name);
    expect_survives(name);
    const Sandbox poor;
    poor.trace(workload(name));
    EXPECT_TRUE(poor.diagnose().finds("copy-out-of-bounds", "proven", {}, {"overrun_a_buffer"}));
  }
}

TEST_F(Survival, AFilterThatKillsOnUnusualSystemCalls) {
  box.variables["FAKE_INJECT"] = "cuCtxSynchronize=719";
  expect_unchanged(workload("unusual_calls_kill"), "failed with 719");
  EXPECT_EQ(only_trace().status.write_error, 0);
}

TEST_F(Survival, ReusedDescriptorsAreLeftAlone) {
  expect_unchanged(workload("closes_descriptors"), "size 4, offset 4");
  expect_overrun_explained();
}

TEST_F(Survival, ClosedStandardStreamsStayClosed) {
  box.variables["CUDATRACE_QUIET"] = Sandbox::kUnset;
  EXPECT_EQ(box.trace(workload("closes_standard_streams")).status, 1);
  expect_overrun_explained();
}

TEST_F(Survival, ForkWhile64ThreadsMakeCalls) {
  box.variables["WORKLOAD_COUNT"] = "10";
  EXPECT_EQ(box.trace(workload("forks_among_threads")), Outcome{.out = "ok\n"});
  const Words files = box.trace_files();
  EXPECT_EQ(files.size(), 11U);
  for (const std::string& file : files) read_whole_trace(file);
}

TEST_F(Survival, ThousandsOfShortThreads) {
  box.variables.insert({{"WORKLOAD_COUNT", "4000"}, {"CUDATRACE_MAX_SIZE", "8M"}});
  EXPECT_EQ(box.trace(workload("starts_many_threads")).out, "failed with 1\n");
  EXPECT_EQ(only_trace().dropped(format::Dropped::threads), 0U);
  expect_overrun_explained();
}

TEST_F(Survival, SmallThreadStack) {
  expect_unchanged(workload("fails_on_a_small_stack"), "2 218\nok");
  EXPECT_FALSE(only_trace().jit_logs.empty());
}

TEST_F(Survival, UnusualControlFlow) {
  for (const char* name : {"calls_from_a_signal_handler", "leaves_calls_sideways", "calls_from_a_fiber"}) {
    const Sandbox unusual;
    EXPECT_EQ(unusual.trace(workload(name)), (Outcome{.status = 1, .out = "failed with 1\n"})) << name;
    read_whole_trace(unusual.trace_files().at(0));
    EXPECT_TRUE(unusual.diagnose().finds("copy-out-of-bounds", "proven", {}, {"overrun_a_buffer"})) << name;
  }
}

// This driver takes no lock, so such a child is sound untraced.
TEST_F(Survival, ForkInASignalHandler) {
  box.variables.insert({{"LD_LIBRARY_PATH", built("programs/refusing")}, {"LD_PRELOAD", shim_path()}});
  EXPECT_EQ(box.run_plain(workload("forks_in_a_signal_handler")), Outcome{.out = "ok\n"});
  const Words files = box.trace_files();
  EXPECT_EQ(files.size(), 101U);
  for (const std::string& file : files) read_whole_trace(file);
}

TEST_F(Survival, ChdirClearenvAndVforkDoNotDisturbTheTrace) {
  box.variables["CUDATRACE_OUTPUT"] = "trace";
  EXPECT_EQ(box.trace(workload("moves_and_spawns")).signal, SIGKILL);
  const Trace& trace = only_trace();
  EXPECT_EQ(trace.status.end, format::End::unknown);
  EXPECT_EQ(trace.dropped(format::Dropped::records), 0U);
}

TEST_F(Survival, CallsFromConstructorsAndExitHandlers) {
  box.variables["WORKLOAD_AROUND_MAIN"] = "1";
  expect_unchanged(workload("calls_from_exit_handlers"),
                   "before main 0\nthread destructor 0\nok\nexit handler 0\nafter main 4\n");
  const Trace& trace = only_trace();
  EXPECT_EQ(calls_to(trace, "cuCtxSynchronize").size(), 2U);
  EXPECT_EQ(calls_to(trace, "cuDevicePrimaryCtxRelease").size(), 1U);
  EXPECT_TRUE(box.diagnose().is_clean());
}

TEST_F(Survival, WildPointersThatTheDriverRefuses) {
  box.variables["FAKE_INJECT"] =
      "cuModuleLoad=1,cuModuleLoadData=1@2+,cuModuleLoadDataEx=1,cuModuleGetFunction=1@2+,cuLaunchKernel=1@2+,"
      "cuLaunchKernelEx=1,cuMemcpy2D=1";
  expect_unchanged(workload("passes_wild_pointers"), "ok");
  EXPECT_GT(box.diagnose().calls(), 50U);
}

TEST_F(Survival, BesideJemalloc) {
  if (std::string_view(CUDATRACE_JEMALLOC).empty()) GTEST_SKIP() << "needs jemalloc";
  expect_works_beside(CUDATRACE_JEMALLOC);
}

TEST_F(Survival, BesideAddressSanitizersRuntime) { expect_works_beside(CUDATRACE_ASAN_RUNTIME); }

}  // namespace
}  // namespace cudatrace::test
