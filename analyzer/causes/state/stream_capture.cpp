// Calls that break the capture of a stream into a graph.
#include <ranges>

#include "analyzer/causes/phrases.h"
#include "analyzer/causes/state/state.h"
#include "analyzer/model/failures/provenance.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

const Cause kCaptureLegacyStream = add_cause({
    .id = "capture-legacy-stream",
    .family = kStateFamily,
    .title = "The default stream was used during capture",
    .meaning = "The legacy default stream waits for all blocking streams, so it can neither be captured nor be used "
               "while one of them is.",
    .symptoms = "906 or 900, then 901.",
    .evidence = "A call went to the legacy stream while a blocking stream was capturing.",
    .remedy =
        "Pass the capturing stream to every launch, copy and library handle, or create it with cudaStreamNonBlocking.",
    .codes = {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
              "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT"},
});

const Cause kCaptureUnjoined = add_cause({
    .id = "capture-unjoined",
    .family = kStateFamily,
    .title = "A stream was forked in a capture and never joined",
    .meaning =
        "A stream that waits on a captured event joins the capture, and must be joined back before the capture ends.",
    .symptoms = "\"capturing stream has unjoined work\" (904) from cudaStreamEndCapture.",
    .evidence = "The stream that entered the capture and whose last work the origin stream never waited for.",
    .remedy = "Record an event on that stream, and make the origin stream wait for it before ending the capture.",
    .codes = {"CUDA_ERROR_STREAM_CAPTURE_UNJOINED"},
});

const Cause kCaptureForbiddenCall = add_cause({
    .id = "capture-forbidden-call",
    .family = kStateFamily,
    .title = "A call that is not allowed during stream capture",
    .meaning = "While a graph is captured, work is recorded and not run, so nothing may wait for it. In the global "
               "capture mode, calls such as cudaMalloc on any other thread break the capture too.",
    .symptoms = "900 from the call, then \"operation failed due to a previous error during capture\" (901), which is "
                "a consequence.",
    .evidence = "The first offending call, on any thread, between the start and the end of the capture.",
    .remedy = "Move the call out of the capture, and warm up first so that libraries allocate beforehand. For another "
              "thread's call, capture in the thread-local mode.",
    .codes = {"CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED", "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
              "CUDA_ERROR_STREAM_CAPTURE_MERGE", "CUDA_ERROR_STREAM_CAPTURE_ISOLATION", "CUDA_ERROR_CAPTURED_EVENT",
              "CUBLAS_STATUS_INTERNAL_ERROR"},
});

namespace {

// The capture of the call's own stream, or else the latest one in progress.
const Object* capture_in_progress(const Failure& failure) {
  const auto open = failure.process->objects().alive_of_kind(ObjectKind::capture, failure.time);
  const auto own = std::ranges::find(open, stream_of(failure.innermost()), &Object::handle);
  if (own != open.end()) return *own;
  return open.empty() ? nullptr : open.back();
}

bool begins_capture(const Failure& failure) { return failure.innermost().info->kind == ObjectKind::capture; }

void describe_capture(Diagnosis& found, const Failure& failure, const Object* capture) {
  if (capture != nullptr) add_moment(found, *failure.process, "The capture was begun", capture->created);
  found.because("This call spoils the capture, so no graph is made. Any later error 901 is a consequence of this one.");
}

std::string_view capture_offence(const Failure& failure) {
  constexpr std::pair<result::Code, std::string_view> kOffences[] = {
      {result::kStreamCaptureMerge, "would merge two separate captures"},
      {result::kStreamCaptureUnmatched, "must name the stream in which the capture began"},
      {result::kStreamCaptureIsolation, "would make captured work depend on work outside the capture"},
      {result::kCapturedEvent, "asks about an event that was only captured, and so has not happened"},
      {result::kCaptureWrongThread, "must be called on the thread that began the capture"},
  };
  for (const auto& [code, offence] : kOffences) {
    if (failure.has_result(code)) return offence;
  }
  return "";
}

}  // namespace

std::optional<Diagnosis> legacy_stream_in_capture(const Failure& failure) {
  if (begins_capture(failure) && failure.has_result(result::kCaptureUnsupported) &&
      stream_of(failure.innermost()) == kLegacyStream) {
    Diagnosis found(kCaptureLegacyStream, Confidence::proven,
                    "{} was given the default stream, which cannot be captured", failure.name());
    found.fix(Audience::author, "create a stream, capture that, and pass it to every launch and copy");
    return found;
  }
  if (!failure.has_result(result::kCaptureImplicit)) return std::nullopt;
  const Object* capture = capture_in_progress(failure);
  Diagnosis found(kCaptureLegacyStream, capture != nullptr ? Confidence::proven : Confidence::likely,
                  "{} used the default stream while another stream was being captured into a graph", failure.name());
  found.because("The default stream waits for all blocking streams, and a capturing one does not run.");
  describe_capture(found, failure, capture);
  found.fix(Audience::author, "pass the capturing stream to this call, in its Async form if it has one");
  found.fix(Audience::author,
            "or, if the call is not meant for the graph, create that stream with cudaStreamNonBlocking");
  return found;
}

std::optional<Diagnosis> unjoined_capture(const Failure& failure) {
  if (!failure.has_result(result::kCaptureUnjoined)) return std::nullopt;
  const Process& process = *failure.process;
  std::vector<WorkGraph::Branch> loose;
  if (const Object* capture = capture_in_progress(failure)) loose = work_of(process).unjoined_branches(*capture);
  Diagnosis found(kCaptureUnjoined, loose.empty() ? Confidence::likely : Confidence::proven,
                  "the capture ended while a stream that had forked from it was not joined back");
  constexpr size_t kBranchesShown = 3;
  for (const WorkGraph::Branch& branch : loose | std::views::take(kBranchesShown)) {
    found
        .because("Stream {:#x} entered the capture through {}.", stream_of(*branch.fork), process.name_of(*branch.fork))
        .stack = process.stack(branch.fork->stack);
    const std::string kernel = kernel_name(kernel_of(process, *branch.last_work));
    found
        .because("Nothing waited for its last work, {}{}", process.name_of(*branch.last_work),
                 kernel.empty() ? "" : " of " + short_name(kernel))
        .stack = process.stack(branch.last_work->stack);
  }
  found.fix(Audience::author,
            "before ending the capture, record an event on that stream and make the first stream wait for it "
            "(cudaEventRecord, cudaStreamWaitEvent)");
  return found;
}

std::optional<Diagnosis> forbidden_in_capture(const Failure& failure) {
  const std::string_view offence = capture_offence(failure);
  if (offence.empty() && !failure.has_result(result::kCaptureUnsupported)) return std::nullopt;
  const Object* capture = capture_in_progress(failure);
  const bool other_thread = capture != nullptr && capture->created.thread != failure.thread;
  Diagnosis found(kCaptureForbiddenCall, capture != nullptr ? Confidence::proven : Confidence::likely, "{} {}",
                  failure.name(),
                  offence.empty() ? "is not allowed while a stream is being captured into a graph" : offence);
  if (other_thread) {
    found.because("The call is on thread {}, and the capture on thread {}.", failure.thread, capture->created.thread);
  }
  describe_capture(found, failure, capture);
  const Caller caller = caller_at(*failure.process, failure.stack);
  if (!offence.empty()) {
    found.fix(Audience::author,
              "begin and end a capture on one stream and one thread, and wait only on its own events");
  } else if (other_thread && failure.effect() == Effect::wait) {
    found.fix(Audience::author,
              "pause that thread meanwhile, or have it wait only for a stream of its own, and capture "
              "in the mode cudaStreamCaptureModeThreadLocal");
  } else if (other_thread) {
    found.fix(Audience::author, "capture in the mode cudaStreamCaptureModeThreadLocal, or pause that thread meanwhile");
  } else if (caller.kind == Caller::Kind::finalizer) {
    found.because("Python made this call as it freed {}: its last reference went, or the garbage collector ran.",
                  caller.name.empty() ? "an object" : "an object of " + caller.name);
    found.fix(Audience::author,
              "drop old objects and call gc.collect() before the capture, and gc.disable() during it");
  } else if (caller.kind == Caller::Kind::destructor) {
    found.fix(Audience::author, "the destructor of {} made this call: keep that object until the capture has ended",
              caller.name);
  } else if (failure.effect() == Effect::allocate) {
    found.fix(Audience::author,
              "allocate before the capture (a warm-up run makes libraries do so), or use cudaMallocAsync");
  } else if (caller.kind == Caller::Kind::library) {
    found.fix(Audience::author, "{} made this call for the line above: move that operation out of the capture",
              caller.name);
  } else {
    found.fix(Audience::author, "move this call to before or after the capture: captured work is recorded, not run");
  }
  return found;
}

}  // namespace cudatrace
