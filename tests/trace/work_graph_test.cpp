// The order of the work graph against an oracle that applies CUDA's rules to every pair of calls.
#include <gtest/gtest.h>

#include <random>

#include "analyzer/model/work/work_graph.h"
#include "tests/trace/story.h"

namespace cudatrace {
namespace {

enum class Op : uint8_t { launch, copy, record, await, read_back, sync_stream, sync_event, sync_context };

constexpr uint64_t kBlocking[] = {0xb100, 0xb200};
constexpr uint64_t kNonBlocking[] = {0xa100, 0xa200};
constexpr uint64_t kStreams[] = {kLegacyStream, kPerThreadStream, kBlocking[0],
                                 kBlocking[1],  kNonBlocking[0],  kNonBlocking[1]};

struct Step {
  Op op;
  uint64_t stream;
  uint64_t event;
  uint32_t thread;

  bool is_work() const { return op == Op::launch || op == Op::copy || op == Op::read_back; }
  bool is_queued() const { return op <= Op::read_back; }
  bool blocks_host() const { return op >= Op::read_back; }
  bool is_blocking() const { return std::ranges::count(kNonBlocking, stream) == 0; }
  bool shares_stream(const Step& other) const {
    return stream == other.stream && (stream != kPerThreadStream || thread == other.thread);
  }
};

std::vector<Step> random_program(std::mt19937& random) {
  // Most steps do not wait, or nearly everything would be ordered.
  std::discrete_distribution<int> ops({30, 8, 16, 16, 1, 3, 3, 1});
  std::vector<Step> steps(40);
  for (Step& step : steps) {
    step = {static_cast<Op>(ops(random)), kStreams[random() % std::size(kStreams)], 0xe000 + random() % 3,
            static_cast<uint32_t>(100 + random() % 2)};
    if (step.op == Op::read_back) step.stream = kLegacyStream;
  }
  return steps;
}

bool follows_directly(const std::vector<Step>& steps, size_t first, size_t second) {
  const Step &a = steps[first], &b = steps[second];
  if (a.blocks_host() || b.op == Op::sync_context) return true;
  if (a.op == Op::record && (b.op == Op::await || b.op == Op::sync_event) && a.event == b.event) {
    const auto records_again = [&](const Step& step) { return step.op == Op::record && step.event == a.event; };
    if (std::ranges::none_of(std::span(steps).first(second).subspan(first + 1), records_again)) return true;
  }
  if (b.op == Op::sync_event) return false;
  const bool meet_in_legacy =
      (a.stream == kLegacyStream || b.stream == kLegacyStream) && a.is_blocking() && b.is_blocking();
  return a.shares_stream(b) || (b.is_queued() && meet_in_legacy);
}

std::vector<std::vector<bool>> oracle_order(const std::vector<Step>& steps) {
  std::vector order(steps.size(), std::vector<bool>(steps.size()));
  for (size_t b = 0; b < steps.size(); ++b) {
    for (size_t a = b; a-- > 0;) {
      order[a][b] = follows_directly(steps, a, b);
      for (size_t via = a + 1; via < b; ++via) order[a][b] = order[a][b] || (order[a][via] && order[via][b]);
    }
  }
  return order;
}

format::CallKey perform(Story& story, const Step& step) {
  constexpr const char* kSymbols[] = {"cuLaunchKernel",     "cuMemcpyDtoDAsync_v2", "cuEventRecord",
                                      "cuStreamWaitEvent",  "cuMemcpyDtoH_v2",      "cuStreamSynchronize",
                                      "cuEventSynchronize", "cuCtxSynchronize"};
  story.thread = step.thread;
  StoryCall call;
  if (step.op < Op::read_back || step.op == Op::sync_stream) call.arguments["hStream"] = step.stream;
  if (step.op == Op::record || step.op == Op::await || step.op == Op::sync_event) call.arguments["hEvent"] = step.event;
  return story.call(kSymbols[static_cast<size_t>(step.op)], call);
}

Story story_with_streams() {
  Story story;
  story.start();
  for (const uint64_t stream : kBlocking) story.object(ObjectKind::stream, stream);
  for (const uint64_t stream : kNonBlocking) story.object(ObjectKind::stream, stream).flags = 1;
  return story;
}

TEST(WorkGraph, OrdersRandomProgramsAsTheOracleDoes) {
  std::map<bool, size_t> answers;
  for (uint32_t seed = 0; seed < 100; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937 random(seed);
    const std::vector<Step> steps = random_program(random);
    Story story = story_with_streams();
    std::vector<format::CallKey> keys;
    for (const Step& step : steps) keys.push_back(perform(story, step));
    const Modelled model(story);
    const WorkGraph& work = work_of(model.process);
    const auto call = [&](size_t index) { return model.trace.call_at(keys[index]); };
    const auto order = oracle_order(steps);

    const size_t cut = random() % steps.size();
    const auto in_flight = work.in_flight(keys[cut].start).calls;
    for (size_t a = 0; a < steps.size(); ++a) {
      if (!steps[a].is_work()) continue;
      bool has_ended = steps[a].blocks_host();
      const auto queued =
          work.queued_behind([&](const Call& it) { return &it == call(a) ? std::optional(it.start) : std::nullopt; });
      for (size_t b = 0; b < steps.size(); ++b) {
        if (steps[b].is_work()) {
          ASSERT_EQ(work.before(*call(a), *call(b)), order[a][b] ? Order::yes : Order::no) << a << " before " << b;
          // What the host sent after waiting for it is behind it too, though in no queue.
          ASSERT_TRUE(queued.contains(call(b)) == order[a][b] || (order[a][b] && (has_ended || b >= cut)))
              << a << ", " << b;
          ++answers[order[a][b]];
        }
        has_ended = has_ended || (b < cut && order[a][b] && steps[b].blocks_host());
      }
      ASSERT_EQ(std::ranges::count(in_flight, call(a)), a < cut && !has_ended ? 1 : 0) << a << " at " << cut;
    }
  }
  EXPECT_GT(std::min(answers[true], answers[false]), 5000U);
}

TEST(WorkGraph, DoesNotKnowTheOrderAcrossOverwrittenCalls) {
  Story story = story_with_streams();
  const format::CallKey first = perform(story, {Op::launch, kNonBlocking[0], 0, 100});
  const format::CallKey record = perform(story, {Op::record, kNonBlocking[0], 0xe000, 100});
  const format::CallKey await = perform(story, {Op::await, kNonBlocking[1], 0xe000, 100});
  const format::CallKey other = perform(story, {Op::launch, kNonBlocking[1], 0, 100});
  const format::CallKey same = perform(story, {Op::launch, kNonBlocking[0], 0, 100});
  Modelled model(story);
  // The event may have been recorded again, in another stream.
  model.trace.gaps.push_back({record.start + 1, await.start - 1});
  const WorkGraph& work = work_of(model.process);
  EXPECT_EQ(work.before(*model.trace.call_at(first), *model.trace.call_at(other)), Order::unknown);
  EXPECT_EQ(work.before(*model.trace.call_at(first), *model.trace.call_at(same)), Order::yes);
  EXPECT_FALSE(work.in_flight(kEndOfTime).complete);
}

}  // namespace
}  // namespace cudatrace
