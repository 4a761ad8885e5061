#include <gtest/gtest.h>

#include <filesystem>

#include "tests/support/sandbox.h"

namespace cudatrace::test {
namespace {

class Cupti : public testing::Test {
 protected:
  Outcome run(const std::string& version, const std::string& work) {
    return box.trace({built("cupti/static_runtime"), version, work});
  }

  Sandbox box{{{"LD_LIBRARY_PATH", built("cupti")}}};
};

TEST_F(Cupti, ARefusalWithNoDriverCallIsDiagnosed) {
  EXPECT_EQ(run("12060", "choose").status, 1);
  EXPECT_TRUE(box.diagnose().finds("device-ordinal", "proven", {"cudaSetDevice", "5"}));
}

TEST_F(Cupti, ALaunchIsReadFromItsParameterStruct) {
  run("12060", "launch");
  const std::string calls = box.cudatrace({"dump", "--failures", "trace"}).out;
  EXPECT_NE(calls.find(
                "gridDimX=3, gridDimY=5, gridDimZ=7, blockDimX=16, blockDimY=32, blockDimZ=4, args=NULL, sharedMem=96"),
            std::string::npos)
      << calls;
}

TEST_F(Cupti, LargeStructsByValueAreReadFromItToo) {
  run("12060", "fill");
  const std::string calls = box.cudatrace({"dump", "--failures", "trace"}).out;
  EXPECT_NE(calls.find("pitchedDevPtrYsize=14, value=15, extentWidth=16, extentHeight=17, extentDepth=18"),
            std::string::npos)
      << calls;
}

TEST_F(Cupti, OnlyTheCallbacksThatTheRuntimeNeedsAreOn) {
  EXPECT_EQ(run("12060", "list").out, "10 16 142 211 216 ");
  EXPECT_EQ(run("13000", "list").out, "16 142 216 ");
}

TEST_F(Cupti, TheLastErrorIsWatchedOnceACallHasFailed) {
  EXPECT_EQ(run("13000", "choose_then_list").out, "10 16 142 216 ");
}

TEST_F(Cupti, TheProgramsProfilerGetsTheSubscription) {
  for (const char* work : {"profile", "load_then_profile"}) {
    EXPECT_EQ(run("12060", work).status, 0) << work;
    EXPECT_TRUE(box.diagnose().states({"profiler"})) << work;
  }
}

TEST_F(Cupti, TheShimsCopyDoesNotAnswerToTheSoname) { EXPECT_EQ(run("12060", "displaced").status, 0); }

TEST_F(Cupti, ItStaysOffUnderAToolOrWhenToldTo) {
  box.variables["CUDATRACE_CUPTI"] = "0";
  EXPECT_EQ(run("12060", "list").out, "");
  box.variables["CUDATRACE_CUPTI"] = Sandbox::kUnset;
  box.variables["CUDA_INJECTION64_PATH"] = "/opt/tool/libinjection.so";
  EXPECT_EQ(run("12060", "list").out, "");
}

TEST_F(Cupti, ItGivesWayToGpuCoreDumps) {
  for (const char* name :
       {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP", "CUDA_DEVICE_WAITS_ON_EXCEPTION"}) {
    box.variables[name] = "1";
    EXPECT_EQ(run("13000", "list").out, "") << name;
    box.variables[name] = "0";
    EXPECT_EQ(run("13000", "list").out, "16 142 216 ") << name;
  }
}

TEST_F(Cupti, ItIsFoundWherePipInstallsForAUser) {
  const std::filesystem::path folder = box.path(".local/lib/python3.12/site-packages/nvidia/cu13/lib");
  std::filesystem::create_directories(folder);
  std::filesystem::copy(built("cupti/libcupti.so.13"), folder);
  for (const char* name : {"LD_LIBRARY_PATH", "VIRTUAL_ENV", "CONDA_PREFIX"}) box.variables[name] = Sandbox::kUnset;
  box.variables["HOME"] = box.path();
  EXPECT_EQ(run("13000", "list").out, "16 142 216 ");
}

TEST_F(Cupti, WithoutItTheBlindSpotIsNamed) {
  box.variables["CUDATRACE_CUPTI"] = "/nowhere/libcupti.so.13";
  run("12060", "launch");
  EXPECT_TRUE(box.diagnose().lacks("launch-block-too-large"));
  EXPECT_TRUE(box.diagnose().states({"CUPTI"}));
}

}  // namespace
}  // namespace cudatrace::test
