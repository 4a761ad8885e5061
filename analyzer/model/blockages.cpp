#include "analyzer/model/blockages.h"

#include <algorithm>

#include "analyzer/model/launch.h"

namespace cudatrace {

Blockages::Blockages(const Process& process)
    : process_(&process), captures_(process.objects().of_kind(ObjectKind::capture)) {}

void Blockages::block(const Call& call, Time since) {
  streams_.try_emplace(stream_key(*process_, call), since);
  if (syncs_with_legacy_stream(*process_, call)) before_legacy_.try_emplace(call.context, since);
}

void Blockages::see(const Call& call) {
  const bool records = call.effect() == Effect::record_event;
  if (streams_.empty() || (!records && call.effect() != Effect::await_event) || !call.find(Role::stream)) return;
  // In a capture an event only draws an edge of the graph.
  const bool may_be_captured =
      std::ranges::any_of(captures_, [&](const Object* capture) { return is_alive(*capture, call.start); });
  if (records) {
    events_.erase(call[Role::event]);
    if (!may_be_captured && holds_back(call)) events_[call[Role::event]] = call.finish();
  } else if (const Time* recorded = find_id(events_, call[Role::event]); recorded != nullptr && !may_be_captured) {
    if (*recorded < call.start && !process_->has_gap_between(*recorded, call.start)) block(call, call.finish());
  }
}

bool Blockages::holds_back(const Call& call) const {
  const auto is_earlier = [&](const Time* since) { return since != nullptr && *since < call.start; };
  if (is_earlier(find_id(streams_, stream_key(*process_, call)))) return true;
  if (stream_of(call) == kLegacyStream) return is_earlier(find_id(before_legacy_, call.context));
  return is_earlier(find_id(streams_, {kLegacyStream, call.context})) && syncs_with_legacy_stream(*process_, call);
}

bool is_queued_behind(const Process& process, const Call& work, const Call& later) {
  Blockages blockages(process);
  blockages.block(work, work.start);
  for (const Call& call : process.calls_between(work.start, later.start)) {
    if (!call.is_driver() || !call.succeeded()) continue;
    blockages.see(call);
    if (call.find(Role::stream) && blockages.holds_back(call)) blockages.block(call, call.start);
  }
  return blockages.holds_back(later);
}

}  // namespace cudatrace
