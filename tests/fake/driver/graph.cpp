// Stream capture and graphs.
#include <pthread.h>

#include <algorithm>
#include <utility>

#include "tests/fake/driver/counter.h"
#include "tests/fake/driver/objects.h"

namespace cudatrace::fake {

// Never freed: events keep pointing to it.
struct Capture {
  std::vector<Stream*> streams;  // the origin first; empty once it has ended
  CUstreamCaptureMode mode{};
  pthread_t thread = pthread_self();
  std::atomic<bool> invalidated = false;
  Graph graph;
};

namespace {

struct GraphExec {
  std::vector<Node> nodes;
};

std::atomic<int> open_capture_count = 0;
thread_local CUstreamCaptureMode thread_capture_mode = CU_STREAM_CAPTURE_MODE_GLOBAL;

std::vector<Capture*>& open_captures() {
  static auto* const captures = new std::vector<Capture*>;
  return *captures;
}

template <class Predicate>
CUresult invalidate_captures(CUresult code, Predicate is_disturbed) {
  if (open_capture_count == 0) return CUDA_SUCCESS;
  const auto lock = lock_driver();
  CUresult result = CUDA_SUCCESS;
  for (Capture* capture : open_captures()) {
    if (is_disturbed(*capture)) result = invalidate(*capture, code);
  }
  return result;
}

CUstreamCaptureStatus capture_status(const Stream& stream) {
  const Capture* capture = stream.capture;
  if (capture == nullptr) return CU_STREAM_CAPTURE_STATUS_NONE;
  return capture->invalidated ? CU_STREAM_CAPTURE_STATUS_INVALIDATED : CU_STREAM_CAPTURE_STATUS_ACTIVE;
}

bool blocks_legacy_stream(const Capture& capture, const Stream& stream) {
  return &stream == &stream.context->legacy_stream && std::ranges::any_of(capture.streams, [&](const Stream* member) {
    return member->context == stream.context && (member->flags & CU_STREAM_NON_BLOCKING) == 0;
  });
}

CUresult close_capture(Capture& capture) {
  const bool unjoined = std::any_of(capture.streams.begin() + 1, capture.streams.end(),
                                    [](const Stream* stream) { return stream->ahead_of_origin; });
  for (Stream* stream : std::exchange(capture.streams, {})) stream->capture = nullptr;
  std::erase(open_captures(), &capture);
  --open_capture_count;
  if (capture.invalidated) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return unjoined ? CUDA_ERROR_STREAM_CAPTURE_UNJOINED : CUDA_SUCCESS;
}

template <class T>
CUresult destroy_handle(const void* handle) {
  T* object = Handles<T>::find(handle);
  if (object == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Handles<T>::destroy(object);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult invalidate(Capture& capture, CUresult code) {
  capture.invalidated = true;
  return refuse(code, "Operation not permitted when stream is capturing");
}

CUresult apply_capture_rules(Stream& stream) {
  if (capture_status(stream) == CU_STREAM_CAPTURE_STATUS_INVALIDATED) return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
  return invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_IMPLICIT,
                             [&](const Capture& capture) { return blocks_legacy_stream(capture, stream); });
}

CUresult check_unsafe_during_capture() {
  return invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED, [](const Capture& capture) {
    if (thread_capture_mode == CU_STREAM_CAPTURE_MODE_RELAXED || capture.mode == CU_STREAM_CAPTURE_MODE_RELAXED)
      return false;
    return capture.thread == pthread_self() ||
           (capture.mode == CU_STREAM_CAPTURE_MODE_GLOBAL && thread_capture_mode == CU_STREAM_CAPTURE_MODE_GLOBAL);
  });
}

CUresult check_context_is_not_capturing() {
  return invalidate_captures(CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED,
                             [](const Capture& capture) { return capture.streams[0]->context == current_context(); });
}

CUresult wait_in_capture(Stream& waiter, Capture& capture, Stream& recorder) {
  const auto lock = lock_driver();
  if (capture.streams.empty()) return CUDA_ERROR_INVALID_VALUE;
  if (waiter.capture == nullptr) {
    waiter.capture = &capture;
    waiter.ahead_of_origin = false;
    capture.streams.push_back(&waiter);
  }
  if (waiter.capture != &capture) return invalidate(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
  if (&recorder != capture.streams[0]) waiter.ahead_of_origin |= std::exchange(recorder.ahead_of_origin, false);
  return CUDA_SUCCESS;
}

void add_to_capture(Stream& stream, const Node& node) {
  const auto lock = lock_driver();
  Graph& graph = stream.capture.load()->graph;
  Node* last = graph.nodes.empty() ? nullptr : &graph.nodes.back();
  graph.nodes.push_back(node);
  if (last != nullptr) graph.edges.emplace_back(last, &graph.nodes.back());
  stream.ahead_of_origin = true;
}

FAKE_API cuStreamBeginCapture_v2(CUstream handle, CUstreamCaptureMode mode) {
  FAKE_ENTER(healthy_context);
  const auto lock = lock_driver();
  Stream* stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (stream == &current_context()->legacy_stream) return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
  if (stream->capture != nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  stream->capture = open_captures().emplace_back(new Capture{.streams = {stream}, .mode = mode});
  ++open_capture_count;
  return CUDA_SUCCESS;
}

FAKE_API cuStreamEndCapture(CUstream handle, CUgraph* out) {
  FAKE_ENTER(healthy_context);
  const auto lock = lock_driver();
  const Stream* stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  Capture* capture = stream->capture;
  if (capture == nullptr) return CUDA_ERROR_ILLEGAL_STATE;
  if (capture->streams[0] != stream) return invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
  if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED && capture->thread != pthread_self()) {
    return invalidate(*capture, CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD);
  }
  store_handle(out, nullptr);
  FAKE_TRY(close_capture(*capture));
  Graph* graph = Handles<Graph>::create();
  *graph = std::move(capture->graph);
  return store_handle(out, graph);
}

FAKE_API cuStreamIsCapturing(CUstream handle, CUstreamCaptureStatus* status) {
  FAKE_ENTER(context);
  const Stream* stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  if (open_capture_count > 0) {
    const auto lock = lock_driver();
    for (const Capture* capture : open_captures()) {
      if (blocks_legacy_stream(*capture, *stream)) return CUDA_ERROR_STREAM_CAPTURE_IMPLICIT;
    }
  }
  return store(status, capture_status(*stream));
}

// This is the first version of the function, which the shim calls. A capture is never freed, so its address is its ID.
FAKE_API cuStreamGetCaptureInfo(CUstream handle, CUstreamCaptureStatus* status, cuuint64_t* id) {
  FAKE_ENTER(context);
  const Stream* stream = find_stream(handle);
  if (stream == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  store(id, reinterpret_cast<uintptr_t>(stream->capture.load()));
  return store(status, capture_status(*stream));
}

FAKE_API cuThreadExchangeStreamCaptureMode(CUstreamCaptureMode* mode) {
  FAKE_ENTER(init);
  std::swap(*mode, thread_capture_mode);
  return CUDA_SUCCESS;
}

FAKE_API cuGraphCreate(CUgraph* out, unsigned /*flags*/) {
  FAKE_ENTER(init);
  return store_handle(out, Handles<Graph>::create());
}

FAKE_API cuGraphAddKernelNode_v2(CUgraphNode* node, CUgraph handle, const CUgraphNode* /*dependencies*/,
                                 size_t /*count*/, const CUDA_KERNEL_NODE_PARAMS* parameters) {
  FAKE_ENTER(healthy_context);
  Graph* graph = Handles<Graph>::find(handle);
  if (graph == nullptr || parameters == nullptr) return CUDA_ERROR_INVALID_VALUE;
  CUfunction function = parameters->func != nullptr ? parameters->func : reinterpret_cast<CUfunction>(parameters->kern);
  Launch launch;
  FAKE_TRY(describe_launch(function, parameters->kernelParams, parameters->extra, launch));
  return store_handle(node, &graph->nodes.emplace_back(Node{.launch = launch}));
}

FAKE_API cuGraphInstantiateWithFlags(CUgraphExec* out, CUgraph handle, unsigned long long /*flags*/) {
  FAKE_ENTER(healthy_context);
  const Graph* graph = Handles<Graph>::find(handle);
  if (graph == nullptr) return CUDA_ERROR_INVALID_VALUE;
  GraphExec* exec = Handles<GraphExec>::create();
  exec->nodes = graph->in_order();
  return store_handle(out, exec);
}

FAKE_API cuGraphLaunch(CUgraphExec handle, CUstream stream_handle) {
  FAKE_ENTER(healthy_context);
  const GraphExec* exec = Handles<GraphExec>::find(handle);
  if (exec == nullptr) return CUDA_ERROR_INVALID_VALUE;
  Stream* stream = nullptr;
  FAKE_TRY(stream_for_work(stream_handle, stream));
  submit(*stream, Work::graph, [&] {
    for (Node node : exec->nodes) {
      node.launch.stream = stream;
      if (node.launch.kernel != nullptr) {
        execute(node.launch);
      } else {
        execute(node.access, *stream);
      }
    }
  });
  return CUDA_SUCCESS;
}

FAKE_API cuGraphDestroy(CUgraph handle) {
  FAKE_ENTER(init);
  return destroy_handle<Graph>(handle);
}

FAKE_API cuGraphExecDestroy(CUgraphExec handle) {
  FAKE_ENTER(init);
  return destroy_handle<GraphExec>(handle);
}

}  // namespace cudatrace::fake
