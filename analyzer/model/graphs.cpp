#include "analyzer/model/graphs.h"

#include <algorithm>
#include <map>
#include <set>

#include "analyzer/model/calls.h"
#include "analyzer/model/launch.h"

namespace cudatrace {
namespace {

constexpr size_t kMaxGraphsFollowed = 64;

// For each captured stream, the last of its work that something is ordered after.
using StreamClock = std::map<uint64_t, Time>;

class CaptureFollower {
 public:
  explicit CaptureFollower(const Object& object) : capture_{.object = &object} { clocks_[origin()]; }

  void see(const Call& call) {
    if (!call.is_driver() || !call.succeeded() || !call.find(Role::stream)) return;
    const uint64_t stream = stream_of(call);
    const uint64_t event = call[Role::event];
    if (call.effect() == Effect::await_event) return wait(call, stream, event);
    if (!clocks_.contains(stream)) return;
    if (call.effect() == Effect::record_event) {
      events_[event] = clocks_[stream];
    } else if (call.effect() != Effect::probe) {
      add_work(call, stream);
    }
  }

  Capture finish() {
    for (Capture::Branch& branch : capture_.branches) {
      branch.joined = branch.last_work == nullptr || clocks_[origin()][branch.stream] >= branch.last_work->start;
    }
    return std::move(capture_);
  }

 private:
  uint64_t origin() const { return capture_.object->handle == 0 ? kPerThreadStream : capture_.object->handle; }

  void wait(const Call& call, uint64_t stream, uint64_t event) {
    const StreamClock* recorded = find_id(events_, event);
    if (recorded == nullptr) return;
    if (!clocks_.contains(stream)) capture_.branches.push_back({.stream = stream, .fork = &call});
    StreamClock& clock = clocks_[stream];
    for (const auto& [other, time] : *recorded) clock[other] = std::max(clock[other], time);
  }

  void add_work(const Call& call, uint64_t stream) {
    capture_.work.push_back(&call);
    clocks_[stream][stream] = call.start;
    const auto branch = std::ranges::find(capture_.branches, stream, &Capture::Branch::stream);
    if (branch != capture_.branches.end()) branch->last_work = &call;
  }

  Capture capture_;
  std::map<uint64_t, StreamClock> clocks_;
  std::map<uint64_t, StreamClock> events_;
};

// Adds the nodes that were in one graph at `time`, and returns the graphs that it was cloned from or embeds.
std::vector<uint64_t> add_nodes(const Process& process, const Object& graph, Time time, GraphNodes& nodes) {
  const auto add = [&](const Call* call) {
    const bool is_kernel = call->effect() == Effect::launch || call->effect() == Effect::graph_node;
    (is_kernel ? nodes.kernels : nodes.others).push_back(call);
  };
  for (const Object* capture : process.objects().of_kind(ObjectKind::capture)) {
    if (graph.parent == 0 || capture->created.time != graph.parent) continue;
    std::ranges::for_each(follow_capture(process, *capture).work, add);
  }
  std::vector<uint64_t> sources;
  for (const Call& call : process.calls_between(0, time)) {
    if (!call.is_driver() || !call.succeeded() || call.finish() < graph.created.time) continue;
    // A clone is the object that its call makes. A node is added to the graph that its call names.
    if (call[call.effect() == Effect::create ? Role::handle : Role::graph] != graph.handle) continue;
    add(&call);
    if (const auto child = call.find(Role::child_graph)) sources.push_back(*child);
  }
  return sources;
}

}  // namespace

bool Capture::holds_stream(uint64_t stream) const {
  return stream == object->handle || std::ranges::find(branches, stream, &Branch::stream) != branches.end();
}

Capture follow_capture(const Process& process, const Object& capture, Time time) {
  const Time end = capture.ended.time != 0 ? std::min(time, capture.ended.time - 1) : time;
  CaptureFollower follower(capture);
  for (const Call& call : process.calls_between(capture.created.time, end)) follower.see(call);
  Capture followed = follower.finish();
  followed.complete = !process.has_gap_between(capture.created.time, end);
  return followed;
}

bool was_captured(const Process& process, const Call& call) {
  return std::ranges::any_of(process.objects().alive_of_kind(ObjectKind::capture, call.start),
                             [&](const Object* capture) {
                               const Capture followed = follow_capture(process, *capture, call.start);
                               return !followed.complete || std::ranges::count(followed.work, &call) != 0;
                             });
}

bool belongs_to_graph(const Process& process, const Object& memory) {
  return memory.kind == ObjectKind::pool_memory &&
         !process.objects().alive_of_kind(ObjectKind::capture, memory.created.time).empty();
}

bool updates_graphs(const Process& process) {
  return has_called(process, {"NodeSetParams", "NodeSetEnabled", "GraphExecUpdate"});
}

GraphNodes nodes_of_graph(const Process& process, const Call& graph_launch) {
  GraphNodes nodes;
  const uint64_t handle = graph_launch[Role::graph_exec];
  const Object* executable = process.objects().latest(ObjectKind::graph_exec, handle, graph_launch.start);
  if (executable == nullptr) return nodes;
  const Time time = executable->created.time;
  std::set<uint64_t> seen;
  for (std::vector<uint64_t> graphs = {executable->parent}; !graphs.empty() && seen.size() < kMaxGraphsFollowed;) {
    const Object* graph = process.objects().latest(ObjectKind::graph, graphs.back(), time);
    graphs.pop_back();
    if (graph == nullptr || !seen.insert(graph->handle).second) continue;
    for (const uint64_t source : add_nodes(process, *graph, time, nodes)) graphs.push_back(source);
  }
  return nodes;
}

}  // namespace cudatrace
