// The driver's launch counter, which singles out the launch that faulted under a plain preload.
#include <thread>

#include "tests/scenarios/work.h"

using namespace scenario;

namespace {

constexpr const char* kCounter = "FAKE_DRIVER=counter=begun";
constexpr const char* kFakeOnly = "FAKE_GPUS=sm=90";
constexpr const char* kOtherGpu = "FAKE_GPUS=sm=80";
constexpr const char* kAsUnderRun = "CUDATRACE_MARKS=auto";

// The guilty launch has no argument that gives it away.
void one_among_many(const Work& work = Work(), CUstream stream = nullptr) {
  CUfunction halt = kernel("halt");
  for (int step = 0; step < 40; ++step) {
    work.innocent(stream);
    step == 30 ? static_cast<void>(launch(halt, {.stream = stream})) : work.write_at(1, stream);
  }
  CHECK(cuCtxSynchronize());
}

void after_a_wait() {
  const Work work;
  work.innocent();
  CHECK(cuCtxSynchronize());
  one_among_many(work);
}

void launch_dependent(CUfunction function) {
  CUlaunchAttribute attribute{.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION};
  attribute.value.programmaticStreamSerializationAllowed = 1;
  const CUlaunchConfig config{1, 1, 1, 32, 1, 1, 0, nullptr, &attribute, 1};
  cuLaunchKernelEx(&config, function, nullptr, nullptr);
}

void beside_an_idle_stream() {
  const Work work;
  CUfunction halt = kernel("halt");
  work.innocent(create_stream(CU_STREAM_NON_BLOCKING));
  launch(halt, {.stream = create_stream(CU_STREAM_NON_BLOCKING)});
  CHECK(cuCtxSynchronize());
}

}  // namespace

SCENARIO(counter_names_the_launch, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"launch counter shows that it alone was running", "launch number 1 "}, .summary = {"^halt"},
         .never = {"--sync", "Suspect"}, .environment = {kCounter}, .alone = true) {
  one_among_many();
}

SCENARIO(run_leaves_it_to_the_counter, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"launch counter"}, .never = {"progress marks"},
         .environment = {kCounter, kAsUnderRun, "FAKE_INJECT=cuStreamWriteValue32=801"}) {
  one_among_many();
}

SCENARIO(run_marks_without_a_counter, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"progress marks"}, .environment = {kAsUnderRun, kFakeOnly}) {
  one_among_many();
}

SCENARIO(run_marks_when_the_counter_is_disabled, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"progress marks"}, .environment = {kCounter, kAsUnderRun, "CUDATRACE_DISABLE=counter"},
         .alone = true) {
  one_among_many();
}

SCENARIO(marks_when_asked, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"progress marks"}, .environment = {kCounter, "CUDATRACE_MARKS=1"}, .alone = true) {
  one_among_many();
}

SCENARIO(marks_take_over_from_a_dropped_counter, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"progress marks"}, .summary = {"^halt"},
         .environment = {"FAKE_DRIVER=counter=behind", kAsUnderRun}) {
  after_a_wait();
}

SCENARIO(counter_that_lags_is_dropped, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .states = {"run --marks"}, .summary = {"one of 3 kernels in flight"}, .never = {"counter shows"},
         .environment = {"FAKE_DRIVER=counter=behind,no_slots"}) {
  after_a_wait();
}

SCENARIO(counter_that_runs_ahead_is_dropped, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"one of 3 kernels in flight"}, .environment = {"FAKE_DRIVER=counter=ahead"}) {
  one_among_many();
}

SCENARIO(counter_that_is_off_by_one_is_dropped, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"one of 3 kernels in flight"}, .environment = {"FAKE_DRIVER=counter=ended"}) {
  one_among_many();
}

SCENARIO(numbers_that_never_move_are_dropped, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"one of 3 kernels in flight"}, .environment = {"FAKE_DRIVER=counter=frozen"}) {
  one_among_many();
}

SCENARIO(other_gpu_shows_what_it_counts, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .environment = {kCounter, kOtherGpu}) {
  const Work work;
  work.innocent();
  work.write_at(kFarAway);
  work.innocent();
  CHECK(cuCtxSynchronize());
}

SCENARIO(other_gpu_may_count_beginnings, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .states = {"both are allowed for", "run --marks"}, .summary = {"one of 2 kernels", "halt"},
         .environment = {"FAKE_DRIVER=counter=begun,no_slots", kOtherGpu}) {
  one_among_many();
}

SCENARIO(other_gpu_may_count_endings, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"one of 2 kernels", "halt"}, .environment = {"FAKE_DRIVER=counter=ended", kOtherGpu}) {
  one_among_many();
}

SCENARIO(lie_that_nothing_contradicts_is_no_proof, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .environment = {"FAKE_DRIVER=counter=ahead,no_slots"}) {
  one_among_many();
}

SCENARIO(lone_launch_needs_no_counter, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .environment = {"FAKE_DRIVER=counter=ended,no_slots", kOtherGpu}) {
  Work().write_at(kFarAway);
  CHECK(cuCtxSynchronize());
}

SCENARIO(idle_stream_is_the_less_likely, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .states = {"seems to have ended", "run --marks"}, .summary = {"halt, fill"},
         .environment = {kCounter, kFakeOnly}) {
  beside_an_idle_stream();
}

SCENARIO(last_launch_of_a_stream_may_still_run, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"fill", "halt"}, .environment = {"FAKE_DRIVER=counter=begun,no_slots"}) {
  beside_an_idle_stream();
}

SCENARIO(shared_channel_clears_no_other_stream, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .summary = {"wait_for_flag", "halt"}, .environment = {"FAKE_DRIVER=counter=begun,channels=1"}) {
  const Work work;
  launch(kernel("wait_for_flag"), {.stream = create_stream(CU_STREAM_NON_BLOCKING)}, work.data);
  CUstream other = create_stream(CU_STREAM_NON_BLOCKING);
  work.innocent(other);
  launch(kernel("halt"), {.stream = other});
  CHECK(cuStreamSynchronize(other));
}

SCENARIO(overwritten_kernel_may_still_run, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .states = {"overwritten"}, .environment = {"FAKE_DRIVER=counter=begun,channels=1", "CUDATRACE_MAX_SIZE=2M"}) {
  const Work work;
  CUstream other = create_stream(CU_STREAM_NON_BLOCKING);
  for (int i = 0; i < 20'000; ++i) {
    work.innocent(other);
    if (i == 5'000) launch(kernel("wait_for_flag"), {.stream = create_stream(CU_STREAM_NON_BLOCKING)}, work.data);
  }
  launch(kernel("halt"), {.stream = other});
  CHECK(cuStreamSynchronize(other));
}

SCENARIO(counted_record_outlives_a_flood, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .environment = {kCounter, "CUDATRACE_MAX_SIZE=2M", kFakeOnly}) {
  const Work work;
  for (int i = 0; i < 30'000; ++i) {
    work.innocent();
    if (i == 15'000) work.write_at(kFarAway);
  }
  CHECK(cuCtxSynchronize());
}

SCENARIO(dependent_launch_clears_nobody, .cause = "kernel-trap", .fails_with = 719, .confidence = "likely",
         .states = {"dependent launch", "run --marks"}, .summary = {"one of 2 kernels.*halt, empty"},
         .never = {"fill\\("}, .environment = {kCounter, kFakeOnly}) {
  const Work work;
  CUfunction empty = kernel("empty");
  work.innocent();
  launch(kernel("halt"), {});
  launch_dependent(empty);
  work.innocent();
  CHECK(cuCtxSynchronize());
}

SCENARIO(threads_take_turns_in_a_stream, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .environment = {kCounter}, .alone = true) {
  const Work work;
  work.innocent();
  std::thread([&] {
    CHECK(cuCtxSetCurrent(work.context));
    work.write_at(kFarAway);
  }).join();
  work.innocent();
  CHECK(cuCtxSynchronize());
}

SCENARIO(counter_begins_again_after_a_reset, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"launch counter"}, .summary = {"^halt"}, .environment = {kCounter}, .alone = true) {
  Work().innocent();
  CHECK(cuDevicePrimaryCtxReset(0));
  one_among_many();
}

SCENARIO(second_context_has_its_own_counter, .cause = "kernel-trap", .fails_with = 719, .confidence = "proven",
         .states = {"launch counter"}, .summary = {"^halt"}, .environment = {kCounter}, .alone = true) {
  Work().innocent();
  CUcontext second = nullptr;
  CHECK(cuCtxCreate(&second, nullptr, 0, 0));
  one_among_many({.context = second});
}

SCENARIO(graph_counts_as_a_whole, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "likely",
         .states = {"a graph was running", "run --sync"}, .never = {"empty\\("}, .environment = {kCounter},
         .alone = true) {
  const Work work;
  CUfunction empty = kernel("empty");
  CUstream stream = create_stream();
  CUgraphExec executable = nullptr;
  CHECK(cuGraphInstantiate(&executable, work.capture(stream, kFarAway), 0));
  launch(empty, {.stream = stream});
  cuGraphLaunch(executable, stream);
  launch(empty, {.stream = stream});
  CHECK(cuStreamSynchronize(stream));
}
