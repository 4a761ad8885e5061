#include "analyzer/causes/fault/timeline.h"

#include <algorithm>
#include <map>
#include <set>
#include <utility>

#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {
namespace {

constexpr size_t kLaunchesDrawnBefore = 40;
constexpr size_t kLaunchesDrawnAfter = 20;
// The last launch of every stream is drawn too, however long ago it was, for up to this many streams.
constexpr size_t kIdleStreamsDrawn = 8;

std::string lane_name(const Call& call) {
  const uint64_t stream = stream_of(call);
  if (stream == kLegacyStream) return "default stream";
  return stream == kPerThreadStream ? fmt::format("thread {}", call.thread) : fmt::format("{:#x}", stream);
}

std::vector<const Call*> launches_until(const Failure& fault) {
  std::vector<const Call*> launches;
  for (const Call& call : fault.process->calls_between(0, fault.end)) {
    const bool ran = !call.failed() || &call == fault.driver;
    if (starts_kernels(call) && ran && call.is_driver()) launches.push_back(&call);
  }
  return launches;
}

// Indexes into `launches`.
std::set<size_t> launches_to_draw(const Process& process, const std::vector<const Call*>& launches, const Call* focus) {
  const size_t middle = std::min<size_t>(std::ranges::find(launches, focus) - launches.begin(), launches.size() - 1);
  std::set<size_t> drawn;
  const size_t end = std::min(launches.size(), middle + kLaunchesDrawnAfter + 1);
  for (size_t i = middle - std::min(middle, kLaunchesDrawnBefore); i < end; ++i) drawn.insert(i);
  std::set<StreamKey> lanes;
  for (size_t i = launches.size(); i-- > 0 && lanes.size() < kIdleStreamsDrawn;) {
    if (lanes.insert(stream_key(process, *launches[i])).second) drawn.insert(i);
  }
  return drawn;
}

std::string launched_name(const Process& process, const Call& launch) {
  if (launch.effect() == Effect::graph_launch) return "a graph";
  const std::string name = kernel_name(kernel_of(process, launch));
  return name.empty() ? "an unnamed kernel" : short_name(name);
}

}  // namespace

void add_timeline(Diagnosis& found, const Failure& fault, const PendingWork& suspects, const PendingKernel* blamed,
                  bool has_rival) {
  const Process& process = *fault.process;
  const std::vector<const Call*> launches = launches_until(fault);
  if (launches.empty()) return;
  std::set<const Call*> in_doubt(suspects.opaque_graphs.begin(), suspects.opaque_graphs.end());
  for (const PendingKernel& kernel : suspects.kernels) in_doubt.insert(&kernel.sender());
  const Call* focus = blamed != nullptr ? &blamed->sender() : nullptr;
  const bool is_certain = in_doubt.size() == 1 && suspects.complete && !has_rival;

  Timeline& timeline = found.details.timeline;
  std::map<StreamKey, size_t> lanes;
  size_t next = 0;
  for (const size_t index :
       launches_to_draw(process, launches, focus == nullptr && !in_doubt.empty() ? *in_doubt.rbegin() : focus)) {
    const Call& launch = *launches[index];
    const auto [lane, is_new] = lanes.try_emplace(stream_key(process, launch), lanes.size());
    if (is_new) timeline.streams.push_back(lane_name(launch));
    Timeline::Launch& drawn = timeline.launches.emplace_back(
        Timeline::Launch{.stream = lane->second,
                         .kernel = launched_name(process, launch),
                         .place = place_label(process, launch.stack),
                         .part = in_doubt.contains(&launch) ? Timeline::Part::suspect : Timeline::Part::bystander,
                         .skipped_before = index - std::exchange(next, index + 1)});
    if (&launch != focus) continue;
    drawn.part = is_certain ? Timeline::Part::guilty : Timeline::Part::likeliest;
    if (blamed->graph_launch != nullptr) drawn.kernel = launched_name(process, *blamed->launch) + ", in a graph";
  }
  timeline.skipped_after = launches.size() - next;
}

}  // namespace cudatrace
