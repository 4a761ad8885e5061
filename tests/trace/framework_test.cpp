// Advice that depends on which framework is in the process.
#include <gtest/gtest.h>

#include "analyzer/support/text.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

// JAX holds 60 GiB of 80, and `site` asks for 40 more.
std::string out_of_memory_beside_jax(const std::string& site) {
  constexpr uint64_t kGiB = uint64_t{1} << 30;
  Story story;
  story.start();
  const Id pool = story.native_stack("pool", story.binary("/env/jax_plugins/xla_cuda_plugin.so"));
  story.allocate(0x7000'0000'0000, 60 * kGiB, "pool");
  story.writer.record(format::AllocationSite{.id = 1,
                                             .stack = pool,
                                             .kind = ObjectKind::device_memory,
                                             .device = 0,
                                             .live_bytes = 60 * kGiB,
                                             .live_count = 1});
  const auto call = story.call("cuMemAlloc_v2", {.arguments = {{"bytesize", 40 * kGiB}}, .result = 2, .site = site});
  story.writer
      .record(format::MemoryState{
          .call = call, .device = 0, .free_bytes = 19 * kGiB, .total_bytes = 80 * kGiB, .live_device_bytes = 60 * kGiB})
      .words({1, 60 * kGiB, 1});
  const Report report = story.exit(1).report();
  EXPECT_EQ(verdicts(report), "error:oom-own-allocations");
  return words_of(report.findings.at(0));
}

TEST(Frameworks, PreallocationIsBlamedOnlyWhenItStarvesSomeoneElse) {
  EXPECT_PRED2(contains, out_of_memory_beside_jax("main"), "XLA_PYTHON_CLIENT_PREALLOCATE=false");
  EXPECT_FALSE(contains(out_of_memory_beside_jax("pool"), "PREALLOCATE"));
}

std::string fault_in_pytorch(bool has_captured) {
  Story story;
  story.start().binary("/env/torch/lib/libc10_cuda.so");
  if (has_captured) story.object(ObjectKind::capture, 0x5000).ended = story.moment();
  story.launch(story.kernel("step"));
  story.call("cuCtxSynchronize", {.result = 700});
  return words_of(story.exit(1).report().findings.at(0));
}

TEST(Frameworks, PyTorchKeepsItsPoolUnderTheSanitizerIfItCapturesGraphs) {
  EXPECT_PRED2(contains, fault_in_pytorch(false), "PYTORCH_NO_CUDA_MEMORY_CACHING=1 compute-sanitizer");
  EXPECT_PRED2(contains, fault_in_pytorch(true), "compute-sanitizer");
  EXPECT_FALSE(contains(fault_in_pytorch(true), "PYTORCH_NO_CUDA_MEMORY_CACHING"));
}

TEST(Frameworks, ClearingAnErrorIsNotWhereItWasNoticed) {
  Story story;
  story.start().call("cudaSetDevice", {.arguments = {{"device", 5}}, .result = 101});
  story.call("cudaGetLastError", {.result = 101, .site = "check"});
  const Report report = story.exit(1).report();
  EXPECT_EQ(verdicts(report), "error:device-ordinal");
  EXPECT_FALSE(contains(words_of(report.findings.at(0)), "noticed"));
}

}  // namespace
}  // namespace cudatrace
