#include "tests/shim/shim_test.h"

namespace cudatrace::test {
namespace {

using Races = ShimTest;

TEST_F(Races, TheWriterHasNoneUnderThreadSanitizer) {
  // The fake driver is not instrumented, so the sanitizer would see its allocations and not its atomics.
  const std::string suppressions = box.write("suppressions", "called_from_lib:libcuda.so\n");
  box.variables.insert(
      {{"TSAN_OPTIONS", "suppressions=" + suppressions}, {"WORKLOAD_COUNT", "300"}, {"CUDATRACE_MAX_SIZE", "4M"}});
  // Older sanitizer runtimes cannot start under the wider address randomization of recent kernels.
  Words command = Sandbox::on_fake_gpu(
      {"--preload", built("lib/libcudatrace-tsan.so"), built("programs/workload_tsan"), "contends"});
  if (box.run_plain({"setarch", "-R", "true"}).status == 0) command.insert(command.begin(), {"setarch", "-R"});
  EXPECT_EQ(box.run_plain(command), Outcome{.out = "ok\n"});
  EXPECT_FALSE(calls_to(only_trace(), "cuLaunchKernel").empty());
}

}  // namespace
}  // namespace cudatrace::test
