// A full folder loses its least valuable traces, and never the latest failure.
#include <unistd.h>

#include <csignal>
#include <filesystem>

#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

namespace fs = std::filesystem;

constexpr uint64_t kMebibyte = 1 << 20;

class Folder : public ShimTest {
 protected:
  Folder() { box.variables["CUDATRACE_MAX_FOLDER"] = "0"; }

  // Each is a run of its own. A hole makes its trace as large as the test needs.
  std::string record(const std::string& name, uint64_t size = 0) {
    box.variables["CUDATRACE_RUN"] = std::to_string(++runs_);
    const Words before = box.trace_files();
    box.trace(workload(name));
    for (const std::string& file : box.trace_files()) {
      if (std::ranges::count(before, file) != 0) continue;
      if (size != 0) fs::resize_file(file, size);
      return file;
    }
    throw std::runtime_error(name + " left no trace");
  }

  void cap_at(const std::string& size) { box.variables["CUDATRACE_MAX_FOLDER"] = size; }
  void expect_failure_reported() { EXPECT_TRUE(box.diagnose().finds("copy-out-of-bounds")); }

 private:
  int runs_ = 0;
};

TEST_F(Folder, TheOldestCleanTraceMakesRoomForAFailure) {
  const Words traces = {record("overruns", 2 * kMebibyte), record("works_briefly", 4 * kMebibyte),
                        record("works_briefly", 2 * kMebibyte)};
  cap_at("8M");
  record("overruns");
  expect_failure_reported();
  EXPECT_TRUE(fs::exists(traces[0]) && !fs::exists(traces[1]) && fs::exists(traces[2]));
}

TEST_F(Folder, AmongFailuresTheOldestGoes) {
  const Words traces = {record("overruns", 4 * kMebibyte), record("overruns", 4 * kMebibyte)};
  cap_at("8M");
  record("works_briefly");
  EXPECT_TRUE(!fs::exists(traces[0]) && fs::exists(traces[1]));
  EXPECT_TRUE(box.diagnose().is_clean());
}

TEST_F(Folder, WhatIsLiveOrNotOursStaysAndTheFailureIsKeptAllTheSame) {
  const std::string clean = record("works_briefly", 2 * kMebibyte);
  fs::rename(clean, box.path("trace/kept.cudatrace"));
  fs::create_symlink("kept.cudatrace", clean);
  box.write("trace/notes.host.1.1.cudatrace", "not a trace");
  if (geteuid() == 0) {
    ASSERT_EQ(chown(record("works_briefly").c_str(), 1, 1), 0);
  }
  const Child live = box.start(Sandbox::traced(workload("works_then_idles")));
  ASSERT_TRUE(live.prints("idle"));
  const Words before = box.trace_files();
  cap_at("1M");
  const std::string failed = record("overruns");
  EXPECT_TRUE(std::ranges::all_of(before, [](const std::string& file) { return fs::exists(file); }));
  EXPECT_TRUE(box.diagnose(failed).states({"cuMemsetD8", "CUDATRACE_MAX_FOLDER"}));
}

TEST_F(Folder, TheDefaultCapSparesTheLatestFailure) {
  const Words traces = {record("overruns", 1024 * kMebibyte), record("overruns", 2048 * kMebibyte),
                        record("works_briefly", 1024 * kMebibyte)};
  record("works_briefly");
  EXPECT_EQ(box.trace_files().size(), 4U) << "0 turns the cap off";
  cap_at(Sandbox::kUnset);
  EXPECT_EQ(read_whole_trace(record("healthy_disk"))->status.write_error, 0);
  EXPECT_TRUE(!fs::exists(traces[0]) && fs::exists(traces[1]) && !fs::exists(traces[2]));
}

TEST_F(Folder, AFailedTraceIsNamedAsItIsDeleted) {
  const Words traces = {record("overruns", 1024 * kMebibyte), record("works_briefly", 1024 * kMebibyte),
                        record("overruns", 1024 * kMebibyte)};
  cap_at(Sandbox::kUnset);
  box.variables["CUDATRACE_QUIET"] = Sandbox::kUnset;
  box.variables["CUDATRACE_RUN"] = "another";
  const std::string said = box.trace(workload("works_briefly")).err;
  EXPECT_TRUE(said.find("deleted: " + fs::path(traces[0]).filename().string()) != std::string::npos) << said;
  EXPECT_EQ(said.find("deleted"), said.rfind("deleted")) << said;
}

TEST_F(Folder, AFailureThatALibraryKeepsToItselfLeavesATraceClean) {
  box.variables["CUDATRACE_DELETE_CLEAN"] = "1";
  expect_unchanged(loader_probe({"plugins", "libnccl-probe.so"}), "probe 101");
  EXPECT_TRUE(box.trace_files().empty());
  box.trace(loader_probe({"plugins", "libown_probe.so"}));
  EXPECT_TRUE(box.diagnose().states({"CUDATRACE_DELETE_CLEAN"}));
}

}  // namespace
}  // namespace cudatrace::test
