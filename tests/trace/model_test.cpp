#include <gtest/gtest.h>

#include "analyzer/model/failures/failures.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/pending.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/support/text.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

std::string pending_in(const Story& story) {
  const Modelled model(story);
  const PendingWork work = pending_work(model.process, kEndOfTime, Story::kContext);
  std::vector<std::string> names;
  names.reserve(work.kernels.size());
  for (const PendingKernel& kernel : work.kernels)
    names.emplace_back(model.trace.kernels.at(kernel.launch->kernel).name);
  return joined(names, " ") + (work.complete ? "" : "...");
}

void launch_in(Story& story, const std::string& kernel, uint64_t stream, uint32_t flags = 0) {
  story.launch(story.kernel(kernel), {.arguments = {{"hStream", stream}}, .flags = flags});
}

TEST(Model, KnowsAVariableAtATime) {
  Story story;
  story.environment({"AB=1"});
  story.now += 10;
  story.environment({"A=", "AB=2"});
  const Modelled model(story);
  EXPECT_EQ(model.process.variable("A", story.now - 1), std::nullopt);
  EXPECT_EQ(model.process.variable("A", story.now), "");
  EXPECT_EQ(model.process.variable("AB", 0), "1");
}

TEST(Model, PutsPythonFramesInPlaceOfTheInterpreters) {
  Story story;
  const Id plugin = story.binary("/none/plugin.so");
  const Id python = story.binary("/none/python3.12");
  const Id code = story.stack("train");
  story.writer.record(format::Stack{.id = 50, .inner = 52})
      .words({format::locate(plugin, 8), format::locate(python, 8)});
  story.writer.record(format::Stack{.id = 51, .inner = 50}).words({format::python_frame(code, 7)});
  story.writer.record(format::Stack{.id = 60, .inner = 60}).words({format::locate(plugin, 8)});
  const Modelled model(story);
  const Stack stack = model.process.stack(51);
  ASSERT_EQ(stack.size(), 2U);
  EXPECT_EQ(stack[0].binary, "/none/plugin.so");
  EXPECT_EQ(stack[1].function, "train");
  EXPECT_EQ(model.process.stack(60).size(), 64U) << "a circular chain ends at the limit";
}

TEST(Model, GivesEveryLaunchOneForm) {
  Story story;
  const Id kernel = story.start().kernel("k", {0, 8, 8, 4});
  const std::map<std::string, uint64_t> shape = {{"gridDimX", 4}, {"gridDimY", 2}, {"gridDimZ", 1}, {"blockDimX", 64}};
  for (const auto& [symbol, shared] :
       std::map<std::string, std::string>{{"cuLaunchKernel_ptsz", "sharedMemBytes"},
                                          {"cuLaunchKernelEx", "sharedMemBytes"},
                                          {"cuLaunchCooperativeKernel", "sharedMemBytes"},
                                          {"cuGraphAddKernelNode_v2", "sharedMemBytes"},
                                          {"cudaLaunchKernel", "sharedMem"},
                                          {"__cudaLaunchKernel", "sharedMem"},
                                          {"cudaLaunchKernelExC", "dynamicSmemBytes"}}) {
    StoryCall details{.arguments = shape, .kernel = kernel};
    details.arguments[shared] = 512;
    story.call(symbol, details);
    story.writer.item(ItemType::kernel_arguments, bytes_of(uint64_t{0x700}));
    story.writer.words({4, uint64_t{3} << 32 | 2, 1}, ItemType::launch_attributes);
    const Modelled model(story);
    const Launch launch = launch_of(model.process, model.trace.calls.back()).value_or(Launch{});
    SCOPED_TRACE(symbol);
    ASSERT_EQ(launch.grid.text(), "4 x 2");
    EXPECT_EQ(launch.block.x, 64U);
    EXPECT_EQ(launch.shared_bytes, 512U);
    EXPECT_EQ(launch.cluster, (Dim3{2, 3, 1}));
    EXPECT_EQ(launch.cooperative, contains(symbol, "Cooperative"));
    EXPECT_EQ(launch.in_graph, contains(symbol, "Graph"));
    EXPECT_EQ(launch.stream, symbol.ends_with("_ptsz") ? kPerThreadStream : kLegacyStream);
    EXPECT_EQ(launch.arguments().at(0).word(), 0x700U);
    EXPECT_TRUE(launch.arguments().at(1).bytes.empty());
  }
}

TEST(Model, JoinsARuntimeFailureWithTheDriverCallBehindIt) {
  Story story;
  story.start().call("cudaMalloc", {.result = 2}, [&] {
    story.call("cuMemAlloc_v2", {.result = 2});
    story.call("cuCtxGetDevice", {.result = 201});
  });
  const Modelled model(story);
  ASSERT_EQ(cuda_failures(model.process).size(), 1U);
  const Failure& failure = cuda_failures(model.process)[0];
  EXPECT_EQ(failure.name(), "cudaMalloc");
  EXPECT_EQ(failure.driver->name(), "cuMemAlloc");
  EXPECT_EQ(failure.inner_calls().size(), 2U);
  EXPECT_EQ(failure.device()->name, "NVIDIA H100");
}

TEST(Pending, AWaitCoversOnlyWhatItWaitedFor) {
  Story story;
  launch_in(story.start(), "a", 0x10);
  launch_in(story, "b", 0x20);
  story.call("cuEventRecord", {.arguments = {{"hEvent", 0xe}, {"hStream", 0x20}}});
  launch_in(story, "c", 0x20);
  story.call("cuStreamSynchronize", {.arguments = {{"hStream", 0x20}}, .result = 700});
  EXPECT_EQ(pending_in(story), "a b c");
  story.call("cuStreamWaitEvent", {.arguments = {{"hEvent", 0xe}, {"hStream", 0x30}}});
  story.call("cuStreamSynchronize", {.arguments = {{"hStream", 0x30}}});
  EXPECT_EQ(pending_in(story), "a c");
  story.call("cuCtxSynchronize");
  story.writer.record(format::Wait{.call = story.launch(story.kernel("waited"))});
  launch_in(story, "d", 0);
  EXPECT_EQ(pending_in(story), "d");
  story.call("cuMemcpyDtoH_v2");
  EXPECT_EQ(pending_in(story), "");
}

TEST(Pending, AdmitsAGapOnlyAfterTheLastWait) {
  Story story;
  story.start().writer.begin_block(1, 0);
  launch_in(story, "a", 0);
  story.writer.begin_block(1, 7);
  launch_in(story, "b", 0);
  EXPECT_EQ(pending_in(story), "a b...");
  story.call("cuCtxSynchronize");
  launch_in(story, "c", 0);
  EXPECT_EQ(pending_in(story), "c");
}

TEST(Pending, LooksInsideAGraph) {
  Story story;
  story.start().call("cuStreamBeginCapture_v2");
  Object& capture = story.object(ObjectKind::capture, 0x10);
  launch_in(story, "captured", 0x10, format::Call::kCaptured);
  launch_in(story, "elsewhere", 0x20, format::Call::kCaptured);
  story.call("cuStreamEndCapture");
  capture.ended = story.moment();
  story.object(ObjectKind::graph, 0x9).parent = capture.created.time;
  story.call("cuGraphAddKernelNode_v2", {.arguments = {{"hGraph", 0x9}}, .kernel = story.kernel("node")});
  EXPECT_EQ(pending_in(story), "");
  story.object(ObjectKind::graph_exec, 0x8).parent = 0x9;
  for (int i = 0; i < 3; ++i) story.call("cuGraphLaunch", {.arguments = {{"hGraph", 0x8}}});
  EXPECT_EQ(pending_in(story), "captured node");
}

}  // namespace
}  // namespace cudatrace
