// The dynamic loader answers the program as it would untraced, and the shim never makes it wait.
#include "tests/arch/machine.h"
#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

class Loader : public ShimTest {
 protected:
  void use_old_driver() { box.variables["FAKE_DRIVER"] = "version=11040"; }
};

TEST_F(Loader, CallsGoOnWhileAnotherThreadListsLibraries) {
  expect_unchanged(workload("works_while_libraries_are_listed"), "overrun 1\nok");
  const Trace& trace = only_trace();
  EXPECT_EQ(calls_to(trace, "cuLaunchKernel").size(), 1U);
  EXPECT_GT(find_id(trace.stacks, calls_to(trace, "cuMemsetD8").at(0)->stack)->frames.all().size(), 2U);
}

TEST_F(Loader, AChildThatInheritsTheListsLockIsRecorded) {
  expect_unchanged(workload("forks_while_libraries_are_listed"), "overrun 1\nok");
  EXPECT_EQ(calls_to(only_trace(), "cuMemsetD8").size(), 1U);
}

TEST_F(Loader, AChildNeverInheritsALockFromTheShim) {
  box.variables["WORKLOAD_PLUGIN"] = built("programs/plugins/libself_lookup.so");
  expect_unchanged(workload("forks_and_unloads_beside_lookups"), "ok");
}

TEST_F(Loader, AConstructorMayWaitForAThreadThatCallsCuda) {
  expect_unchanged(loader_probe({"plugins", "libstarts_thread.so"}), "thread got 0");
  const Trace& trace = only_trace();
  EXPECT_GT(find_id(trace.stacks, calls_to(trace, "cuInit").at(0)->stack)->frames.all().size(), 1U);
}

TEST_F(Loader, ALibraryIsNotCalledWhileItIsBeingLoadedOrUnloaded) {
  box.variables["WORKLOAD_PLUGIN"] = built("programs/plugins/libslow_python.so");
  expect_unchanged(workload("works_while_python_comes_and_goes"), "ok");
  EXPECT_EQ(std::ranges::count(only_trace().host_facts, "3.12.0", &HostFact::value), 1);
}

TEST_F(Loader, ImportsAreNotWrittenWhileTheyAreBeingRelocated) {
  expect_unchanged(loader_probe({"plugins", "deep", "libresolver_looks_up.so"}), "resolved 84");
}

TEST_F(Loader, AMonitorThatAsksForTheDriversVersionLeavesNoTrace) {
  for (const char* driver : {"version=13000", "missing"}) {
    box.variables["FAKE_DRIVER"] = driver;
    expect_unchanged(loader_probe({"plugins", "libnvidia-ml.so"}), "version");
  }
  EXPECT_TRUE(box.trace_files().empty());
  box.trace(loader_probe({"plugins", "libmonitor.so"}));
  EXPECT_EQ(box.trace_files().size(), 1U);
}

TEST_F(Loader, APluginThatNeedsANewerDriverFailsToLoad) {
  expect_unchanged(loader_probe({"plugins", "libneeds_new_driver.so"}), "parameter 1");
  EXPECT_EQ(calls_to(only_trace(), "cuFuncGetParamInfo").size(), 1U);
  use_old_driver();
  // The driver comes with the plugin the first time, and before it the second.
  expect_unchanged(loader_probe({"plugins", "libneeds_new_driver.so"}), "undefined symbol: cuFuncGetParamInfo");
  expect_unchanged(loader_probe({"plugins", "liblauncher1.so", "libneeds_new_driver.so"}),
                   "undefined symbol: cuFuncGetParamInfo");
}

TEST_F(Loader, APluginThatNeedsANewerRuntimeFailsToLoad) {
  expect_unchanged(loader_probe({"plugins", "libneeds_new_runtime.so"}),
                   "undefined symbol: cudaGraphDebugDotPrint, version libcudart.so.13");
}

TEST_F(Loader, AProgramThatNeedsANewerDriverDiesInTheLoadersWords) {
  use_old_driver();
  for (const Words& command :
       {Words{built("programs/needs_new_driver_now")}, loader_probe({"plugins", "lazy", "libneeds_new_driver.so"})}) {
    const Outcome outcome = expect_unchanged(command, "");
    EXPECT_EQ(outcome.status, 127);
    EXPECT_TRUE(contains(outcome.err, "undefined symbol: cuFuncGetParamInfo")) << outcome;
  }
}

TEST_F(Loader, AConstructorSurvivesItsWeakReferenceToAnAbsentDriver) {
  expect_unchanged(loader_probe({"plugins", "liboptional_driver.so"}), "has a GPU 0");
}

TEST_F(Loader, DladdrNamesTheRealFunction) {
  expect_unchanged(workload("describes_its_functions"), "libcuda.so.1 cuMemsetD8_v2 1\n");
}

// Those of one address are the same function, and one definition takes the calls of them all.
TEST_F(Loader, EachDistinctVersionOfAHookedFunctionIsKept) {
  const char* script = R"sh(
    symbols() { nm --dynamic --defined-only "$1" | awk '$2 ~ /[TW]/ { sub(/@.*/, "", $3); print $3, $1 }' | sort -u; }
    versions() { symbols "$1" | cut -d ' ' -f 1 | uniq -c | awk '{ print $2, $1 }'; }
    libc=$(ldd "$0" | awk '/libc.so/ { print $3 }')
    join <(versions "$0") <(versions "$libc") | awk '$2 != $3 || $2 > 1 || $1 == "execve"')sh";
  box.variables["LC_ALL"] = "C";
  EXPECT_EQ(box.run_plain({"bash", "-c", script, shim_path()}).out,
            GLIBC_HAS_OLD_SPAWN ? "execve 1 1\nposix_spawn 2 2\nposix_spawnp 2 2\n" : "execve 1 1\n");
}

TEST_F(Loader, EachPosixSpawnKeepsItsWayWithAScript) {
  box.write("script", "true\n");
  expect_unchanged(loader_probe({"spawn", "./script"}), GLIBC_HAS_OLD_SPAWN ? "old 0 0, new 8 8" : "old 8 8, new 8 8");
}

}  // namespace
}  // namespace cudatrace::test
