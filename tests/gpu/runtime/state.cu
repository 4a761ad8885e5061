// Devices, contexts, streams, events and captures.
#include <sys/wait.h>
#include <unistd.h>

#include "program.cuh"

PROGRAM(ignored_probe_noticed_later, "device-ordinal", "proven") {
  cudaSetDevice(9);
  bump<<<1, 32>>>(on_gpu(32));
}

PROGRAM(asks_about_a_missing_device, "device-ordinal", "proven") {
  int processors = 0;
  check(cudaDeviceGetAttribute(&processors, cudaDevAttrMultiProcessorCount, 11));
}

PROGRAM(hides_every_device, "devices-hidden", "proven") {
  setenv("CUDA_VISIBLE_DEVICES", "-1", 1);
  on_gpu(1);
}

PROGRAM(forks_after_counting_devices, "fork-after-init", "proven") {
  int count = 0;
  check(cudaGetDeviceCount(&count));
  if (fork() == 0) on_gpu(1);
  int status = 0;
  wait(&status);
  std::exit(WEXITSTATUS(status));
}

// A static cudart refuses the call unseen. With a shared one, the abort comes before the shim learns the exit status.
PROGRAM(checks_a_free_in_a_global_destructor, "teardown-order", "likely") {
  static struct Holder {
    ~Holder() {
      if (cudaFree(data) != cudaSuccess) std::abort();
    }
    int* data = nullptr;
  } holder;
  holder.data = on_gpu(32);
  bump<<<1, 32>>>(holder.data);
}

PROGRAM(copies_after_a_workers_reset, "used-after-reset", "proven") {
  int* data = on_gpu(kGiB);
  std::thread([] {
    check(cudaSetDevice(0));
    check(cudaDeviceReset());
  }).join();
  int first = 0;
  check(cudaMemcpy(&first, data + 256 * kMiB, sizeof first, cudaMemcpyDeviceToHost));
}

PROGRAM(frees_after_a_reset, "used-after-reset", "proven") {
  int* data = on_gpu(64 * kMiB);
  check(cudaDeviceReset());
  check(cudaFree(data));
}

PROGRAM(allocates_in_capture, "capture-forbidden-call", "proven") {
  captured(new_stream(), [] { on_gpu(16 * kMiB); });
}

PROGRAM(other_thread_frees_in_capture, "capture-forbidden-call", "proven") {
  int* data = on_gpu(32);
  int* old = on_gpu(kMiB);
  cudaStream_t stream = new_stream();
  captured(stream, [&] {
    bump<<<1, 32, 0, stream>>>(data);
    std::thread([&] { cudaFree(old); }).join();
    bump<<<1, 32, 0, stream>>>(data);
  });
}

PROGRAM(polls_a_capturing_stream, "capture-forbidden-call", "proven") {
  cudaStream_t stream = new_stream(cudaStreamNonBlocking);
  captured(stream, [&] { cudaStreamQuery(stream); });
}

PROGRAM(sets_on_the_legacy_stream_in_capture, "capture-legacy-stream", "proven") {
  int* data = on_gpu(8);
  captured(new_stream(), [&] { check(cudaMemsetAsync(data, 0, 8, cudaStreamLegacy)); });
}

PROGRAM(launches_on_the_legacy_stream_in_capture, "capture-legacy-stream", "proven") {
  int* data = on_gpu(32);
  captured(new_stream(), [&] { bump<<<1, 32, 0, cudaStreamLegacy>>>(data); });
}

PROGRAM(leaves_a_side_stream_unjoined, "capture-unjoined", "proven") {
  int* data = on_gpu(32);
  cudaStream_t stream = new_stream();
  cudaStream_t side = new_stream();
  cudaEvent_t forked = new_event(cudaEventDisableTiming);
  captured(stream, [&] {
    check(cudaEventRecord(forked, stream));
    check(cudaStreamWaitEvent(side, forked));
    check(cudaMemsetAsync(data, 0, 128, side));
  });
}

PROGRAM(times_an_unrecorded_event, "event-not-recorded", "proven") {
  cudaEvent_t start = new_event();
  float elapsed = 0;
  check(cudaEventRecord(start));
  check(cudaEventElapsedTime(&elapsed, start, new_event()));
}

PROGRAM(times_an_event_meant_for_ordering, "event-timing-disabled", "proven") {
  cudaEvent_t start = new_event(cudaEventDisableTiming | cudaEventBlockingSync);
  cudaEvent_t stop = new_event();
  float elapsed = 0;
  check(cudaEventRecord(start));
  check(cudaEventRecord(stop));
  check(cudaEventSynchronize(stop));
  check(cudaEventElapsedTime(&elapsed, start, stop));
}

__global__ void linger(long long cycles) {
  for (const long long start = clock64(); clock64() - start < cycles;) {
  }
}

PROGRAM(times_an_event_without_waiting, "work-not-finished", "likely") {
  cudaEvent_t start = new_event();
  cudaEvent_t stop = new_event();
  float elapsed = 0;
  check(cudaEventRecord(start));
  linger<<<1, 1>>>(200'000'000);
  check(cudaEventRecord(stop));
  check(cudaEventElapsedTime(&elapsed, start, stop));
}
