// Copies that lose their memory on the way to the GPU, and kernels that fault beside a copy that did not.
#include "tests/scenarios/driver.h"

using namespace scenario;

namespace {

constexpr size_t kSize = 2 * MiB;
constexpr size_t kFarAway = size_t{1} << 36;
constexpr const char* kMarks = "CUDATRACE_MARKS=1";
// A real machine's system log settles what these scenarios leave in doubt.
constexpr const char* kNoSystemLog = "FAKE_HOST=";

// Loading a kernel may wait for the GPU, so all are loaded before any is launched.
struct Work {
  CUcontext context = open_device();
  CUfunction wait = kernel("wait_for_flag");
  CUfunction raise = kernel("raise_flag");
  CUfunction fill = kernel("fill");
  CUfunction scatter = kernel("scatter");
  CUdeviceptr data = allocate(kSize);
  CUdeviceptr flag = allocate(4);
  CUstream stream = create_stream(CU_STREAM_NON_BLOCKING);
  CUstream other = create_stream(CU_STREAM_NON_BLOCKING);

  [[nodiscard]] static CUdeviceptr mapped() {
    CUdeviceptr address = 0;
    CHECK(cuMemAddressReserve(&address, kSize, 0, 0, 0));
    return map_pages(address, kSize);
  }

  [[nodiscard]] CUdeviceptr pooled() const {
    CUdeviceptr address = 0;
    CHECK(cuMemAllocAsync(&address, kSize, other));
    CHECK(cuStreamSynchronize(other));
    return address;
  }

  void copy_from(CUdeviceptr source) const { CHECK(cuMemcpyDtoDAsync(data, source, kSize, stream)); }

  void stall() const {
    CHECK(cuMemsetD8(flag, 0, 4));
    CHECK(cuCtxSynchronize());
    CHECK(launch(wait, {.stream = stream}, flag));
  }

  void resume() const {
    CHECK(launch(raise, {.stream = other}, flag));
    CHECK(cuStreamSynchronize(stream));
  }

  void poll() const {
    CUevent reached = create_event();
    CHECK(cuEventRecord(reached, stream));
    while (cuEventQuery(reached) == CUDA_ERROR_NOT_READY) {
    }
  }

  void overrun() const {
    CHECK(launch(scatter, {.stream = stream}, data, kFarAway));
    CHECK(cuStreamSynchronize(stream));
  }
};

}  // namespace

SCENARIO(graph_copies_from_freed_memory, .cause = "use-after-free", .fails_with = 700, .confidence = "likely",
         .states = {"part of a graph"}, .summary = {"^cuMemFree released the source of cuMemcpyDtoDAsync"},
         .environment = {kNoSystemLog}) {
  const Work work;
  const CUdeviceptr source = allocate(64 * MiB);
  CUgraphExec graph = capture(work.stream, [&] {
    work.copy_from(source);
    CHECK(launch(work.fill, {.stream = work.stream}, work.data, 32));
  });
  CHECK(cuMemFree(source));
  CHECK(cuGraphLaunch(graph, work.stream));
  CHECK(cuStreamSynchronize(work.stream));
}

SCENARIO(kernel_behind_a_memset_is_not_accused, .cause = "use-after-free", .fails_with = 700, .confidence = "likely",
         .states = {"Suspect: fill", "before unmapping"}, .summary = {"^cuMemUnmap .* destination of cuMemsetD8Async"},
         .environment = {kMarks, kNoSystemLog}) {
  const Work work;
  const CUdeviceptr target = Work::mapped();
  work.stall();
  CHECK(cuMemsetD8Async(target, 0, kSize, work.stream));
  CHECK(launch(work.fill, {.stream = work.stream}, work.data, 32));
  CHECK(cuMemUnmap(target, kSize));
  work.resume();
}

SCENARIO(source_is_freed_in_another_stream, .cause = "use-after-free", .fails_with = 700, .confidence = "likely",
         .states = {"in the same stream"}, .summary = {"^cuMemFreeAsync .* source of cuMemcpyDtoDAsync"},
         .environment = {kMarks}, .alone = true) {
  const Work work;
  const CUdeviceptr source = work.pooled();
  work.stall();
  work.copy_from(source);
  CHECK(launch(work.fill, {.stream = work.stream}, source, 32));
  CHECK(cuMemFreeAsync(source, work.other));
  CHECK(cuStreamSynchronize(work.other));
  work.resume();
}

SCENARIO(polling_leaves_the_copy_in_doubt, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "likely",
         .states = {"A copy may have faulted instead"}, .summary = {"^probably scatter"},
         .environment = {kMarks, kNoSystemLog}) {
  const Work work;
  const CUdeviceptr source = Work::mapped();
  work.copy_from(source);
  work.poll();
  CHECK(cuMemUnmap(source, kSize));
  work.overrun();
}

SCENARIO(frees_that_wait_for_their_copies, .cause = "kernel-illegal-address", .fails_with = 700, .confidence = "proven",
         .summary = {"^scatter"}, .never = {"released the"}, .alone = true) {
  const Work work;
  const CUdeviceptr unmapped = Work::mapped();
  const CUdeviceptr in_stream = work.pooled();
  const CUdeviceptr behind_event = work.pooled();
  const CUdeviceptr plain = allocate(kSize);
  CUevent copied = create_event();
  work.copy_from(unmapped);
  CHECK(cuStreamSynchronize(work.stream));
  CHECK(cuMemUnmap(unmapped, kSize));
  for (const CUdeviceptr source : {in_stream, behind_event, plain}) work.copy_from(source);
  CHECK(cuMemFreeAsync(in_stream, work.stream));
  CHECK(cuEventRecord(copied, work.stream));
  CHECK(cuStreamWaitEvent(work.other, copied, 0));
  CHECK(cuMemFreeAsync(behind_event, work.other));
  CHECK(cuMemFree(plain));
  work.overrun();
}

SCENARIO(copies_that_had_finished_or_never_ran, .cause = "kernel-illegal-address", .fails_with = 700,
         .confidence = "proven", .summary = {"^scatter"}, .never = {"released the"}, .environment = {kMarks},
         .alone = true) {
  const Work work;
  const CUdeviceptr source = Work::mapped();
  work.copy_from(source);
  CHECK(launch(work.fill, {.stream = work.stream}, work.data, 32));
  work.poll();
  capture(work.stream, [&] { work.copy_from(source); });
  CHECK(cuMemUnmap(source, kSize));
  work.overrun();
}
