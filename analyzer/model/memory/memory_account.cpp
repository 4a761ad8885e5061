#include "analyzer/model/memory/memory_account.h"

#include <map>

#include "analyzer/model/memory/pointee.h"
#include "analyzer/support/saturating.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

constexpr uint64_t kLargestUsualOverhead = uint64_t{1536} << 20;
// Further from zero than this, a size is garbage rather than a negative number.
constexpr int64_t kLowestNegativeSize = -(int64_t{1} << 48);

MemoryRequest::Space space_of(const Call& call) {
  using enum MemoryRequest::Space;
  constexpr uint64_t kOnDevice = 1;
  const ObjectKind kind = call.info->kind;
  if (kind == ObjectKind::pinned_memory || kind == ObjectKind::registered_memory) return host;
  if (call.find(Role::location_type).value_or(kOnDevice) != kOnDevice) return host;
  if (kind == ObjectKind::managed_memory) return managed;
  return kind == ObjectKind::reservation ? addresses : device;
}

std::optional<MemoryRequest> decode_request(const Call& call) {
  const auto width = call.find(Role::width);
  if (call.effect() != Effect::allocate || !width) return std::nullopt;
  const uint64_t element = format::element_bytes(call[Role::element_format], call[Role::channels]);
  MemoryRequest request{.space = space_of(call), .bytes = std::max<uint64_t>(element, 1)};
  for (const auto factor : {width, call.find(Role::height), call.find(Role::depth)}) {
    request.bytes = capped_product(request.bytes, std::max<uint64_t>(factor.value_or(1), 1));
    const auto as_signed = static_cast<int64_t>(factor.value_or(0));
    if (as_signed < 0 && as_signed > kLowestNegativeSize) request.negative = as_signed;
  }
  return request;
}

// Evidence is skipped for a failure that repeats quickly. That of a moment before still holds.
template <class Entry, class Test>
const Entry* recent_evidence(const Failure& failure, const std::vector<Entry>& table, Test wanted) {
  const auto start = [](const Entry& entry) { return entry.call.start; };
  auto entry = std::ranges::upper_bound(table, failure.end, {}, start);
  while (entry != table.begin() && capped_sum(start(*--entry), kSecond) >= failure.time) {
    if (wanted(*entry)) return &*entry;
  }
  return nullptr;
}

const Device* device_asked(const Failure& failure) {
  const auto named = failure.innermost().find(Role::device);
  const Device* device = named ? failure.process->device(static_cast<int>(*named)) : nullptr;
  return device != nullptr ? device : failure.device();
}

const MemoryState* state_at(const Failure& failure, const Device* device) {
  const auto& states = failure.process->trace().memory_states;
  // A pool gives back what it can before it gives up, and only then says how much it still holds.
  if (const auto refusal = refusal_behind(failure)) {
    const auto at_refusal =
        std::ranges::find(states, refusal->call.start, [](const auto& it) { return it.call.start; });
    if (at_refusal != states.end()) return &*at_refusal;
  }
  const MemoryState* answered = recent_evidence(failure, states, [&](const MemoryState& state) {
    return state.result == 0 && (device == nullptr || state.device == device->ordinal);
  });
  if (answered != nullptr) return answered;
  return recent_evidence(failure, states, [](const MemoryState& state) { return state.result != 0; });
}

// It rose through most of its life, and by a third or more in the second half.
std::optional<Growth> growth_of(const AllocationSite& site, uint64_t bytes, uint64_t count) {
  constexpr size_t kFewestSamples = 4;
  const size_t samples = std::min<size_t>(site.sample_count, site.samples.size());
  if (samples < kFewestSamples || count < kFewestSamples) return std::nullopt;
  size_t rises = 0;
  for (size_t i = 1; i < samples; ++i) rises += site.samples[i].live_bytes > site.samples[i - 1].live_bytes ? 1 : 0;
  const Growth growth{site.samples[0].live_bytes, site.samples[(samples - 1) / 2].live_bytes};
  return rises * 4 >= (samples - 1) * 3 && growth.midway <= bytes / 4 * 3 ? std::optional(growth) : std::nullopt;
}

MemoryHolder holder_of(const Process& process, const AllocationSite& site, uint64_t bytes, uint64_t count) {
  const Function& outer = process.trace().function(site.outer);
  return {.site = &site,
          .bytes = bytes,
          .count = count,
          .growth = growth_of(site, bytes, count),
          .pool = pool_owner(process, site.stack),
          .made_by = outer.ended_by.empty() ? "" : outer.shown_name,
          .freed_by = outer.ended_by};
}

std::string place_key(const Process& process, const MemoryHolder& holder) {
  std::string key = fmt::format("{} {} {}", static_cast<int>(holder.site->kind), holder.pool, holder.made_by);
  for (const Frame& frame : from_program(process.stacks().whole(holder.site->stack))) {
    key += fmt::format("\n{} {} {} {}", frame.file, frame.line, frame.binary, frame.offset);
  }
  return key;
}

// The sites come with the largest first, and that one decides whether the place kept growing.
std::vector<MemoryHolder> joined_by_place(const Process& process, const std::vector<MemoryHolder>& sites) {
  std::vector<MemoryHolder> holders;
  std::map<std::string, size_t> index;
  for (const MemoryHolder& site : sites) {
    const auto [entry, fresh] = index.try_emplace(place_key(process, site), holders.size());
    if (fresh) {
      holders.push_back(site);
      continue;
    }
    MemoryHolder& holder = holders[entry->second];
    holder.bytes = capped_sum(holder.bytes, site.bytes);
    holder.count = capped_sum(holder.count, site.count);
    if (holder.growth) {
      const Growth more = site.growth.value_or(Growth{site.bytes, site.bytes});
      holder.growth = {capped_sum(holder.growth->first, more.first), capped_sum(holder.growth->midway, more.midway)};
    }
  }
  std::ranges::stable_sort(holders, std::greater(), &MemoryHolder::bytes);
  return holders;
}

// A site's own figures are those of the end of the run, so the ones taken at the failure come first.
template <class Test>
std::vector<MemoryHolder> holders_where(const Failure& failure, const MemoryState* state, Test wanted) {
  const auto& sites = failure.process->trace().allocation_sites;
  std::vector<MemoryHolder> holders;
  const auto add = [&](const AllocationSite* site, uint64_t bytes, uint64_t count) {
    if (site != nullptr && bytes != 0 && wanted(*site)) {
      holders.push_back(holder_of(*failure.process, *site, bytes, count));
    }
  };
  if (state != nullptr) {
    const Words& rows = state->sites;
    for (size_t i = 0; i + 2 < rows.size(); i += 3)
      add(find_id(sites, static_cast<Id>(rows[i])), rows[i + 1], rows[i + 2]);
  } else {
    for (const auto& [id, site] : sites) {
      if (site.last_change <= failure.time) add(&site, site.live_bytes, site.live_count);
    }
  }
  std::ranges::stable_sort(holders, std::greater(), &MemoryHolder::bytes);
  return joined_by_place(*failure.process, holders);
}

void count_own(MemoryAccount& account, const Failure& failure) {
  const auto on_this_gpu = [&](const AllocationSite& site) {
    return is_on_gpu(site) && (account.device == nullptr || site.device == account.device->ordinal);
  };
  account.holders = holders_where(failure, account.state, on_this_gpu);
  uint64_t pooled = 0;
  for (const MemoryHolder& holder : account.holders) {
    uint64_t& sum = holder.site->kind == ObjectKind::managed_memory ? account.managed : account.own;
    sum = capped_sum(sum, holder.bytes);
    if (holder.site->kind == ObjectKind::pool_memory) pooled = capped_sum(pooled, holder.bytes);
  }
  for (const auto& [id, site] : failure.process->trace().allocation_sites) {
    if (on_this_gpu(site)) account.untracked = capped_sum(account.untracked, site.untracked_bytes);
  }
  const MemoryState* state = account.state;
  if (state == nullptr || (account.device != nullptr && state->device != account.device->ordinal)) return;
  account.idle_pool = excess(state->pool_reserved_bytes, pooled);
  account.own = capped_sum(state->live_device_bytes, account.idle_pool);
  account.managed = state->live_managed_bytes;
  account.tensors = tensor_account_at(*failure.process, *state);
  if (!account.tensors) return;
  const PoolStacks pool(*failure.process);
  std::erase_if(account.holders, [&](const MemoryHolder& holder) { return pool.contains(holder.site->stack); });
  // The pool knows of segments that are older than the trace.
  account.own = std::max(account.own, account.tensors->reserved);
}

std::vector<GpuNeighbour> traced_neighbours(const Failure& failure, const Device& device) {
  const Peer& self = failure.process->peer();
  std::vector<GpuNeighbour> found;
  for (const Peer& peer : failure.process->job().peers) {
    // One that was killed leaves no time of death, so only a process that was seen later on counts.
    const bool was_there = peer.running || peer.last_time >= failure.time;
    const uint64_t bytes = was_there && peer.shares_clock_with(self) ? peer.device_bytes(device.uuid, failure.time) : 0;
    if (&peer != &self && bytes != 0) found.push_back({peer.record.pid, bytes, &peer});
  }
  return found;
}

// Takes this process out of NVML's list, and returns what NVML charged it. In a container the list has the host's
// pids, so ours is the smallest entry that covers our allocations.
uint64_t take_out_self(std::vector<GpuNeighbour>& list, MemoryAccount& account, const Failure& failure) {
  auto self = std::ranges::find(list, failure.process->trace().process.pid, &GpuNeighbour::pid);
  if (self == list.end() && failure.context != 0) {
    account.pids_are_the_hosts = true;
    std::ranges::sort(list, {}, &GpuNeighbour::bytes);
    self = std::ranges::lower_bound(list, account.own, {}, &GpuNeighbour::bytes);
  }
  if (self == list.end()) return 0;
  const uint64_t charged = self->bytes;
  list.erase(self);
  return account.pids_are_the_hosts ? 0 : charged;
}

// Returns what NVML charged this process, or 0.
uint64_t find_neighbours(MemoryAccount& account, const Failure& failure, const GpuHealth* health) {
  const auto sum = [](const std::vector<GpuNeighbour>& list) {
    uint64_t bytes = 0;
    for (const GpuNeighbour& neighbour : list) bytes = capped_sum(bytes, neighbour.bytes);
    return bytes;
  };
  std::vector<GpuNeighbour> listed;
  for (const auto& [pid, bytes] : health != nullptr ? health->processes.pairs() : Words().pairs()) {
    if (bytes <= account.total) listed.push_back({pid, bytes});
  }
  const uint64_t charged = take_out_self(listed, account, failure);
  const std::vector<GpuNeighbour> traced = traced_neighbours(failure, *account.device);
  for (GpuNeighbour& neighbour : listed) {
    const auto same = std::ranges::find(traced, neighbour.pid, &GpuNeighbour::pid);
    if (same != traced.end()) neighbour.peer = same->peer;
  }
  // A trace also names its process's command, so it wins where it explains about as much.
  const bool traces_suffice = sum(traced) >= sum(listed) / 8 * 7;
  account.neighbours = traces_suffice ? traced : listed;
  account.pids_are_the_hosts = account.pids_are_the_hosts && !traces_suffice;
  account.listed = sum(account.neighbours);
  std::ranges::stable_sort(account.neighbours, std::greater(), &GpuNeighbour::bytes);
  // Some sandboxes charge every process's memory to each.
  return capped_sum(charged, account.listed) <= account.total ? charged : 0;
}

void divide_the_rest(MemoryAccount& account, uint64_t charged) {
  uint64_t rest = excess(excess(account.total, *account.free), account.own);
  const auto share = [&](uint64_t wanted) {
    const uint64_t taken = std::min(rest, wanted);
    rest -= taken;
    return taken;
  };
  account.listed = share(account.listed);
  account.managed = share(account.managed);
  account.overhead = share(excess(charged, capped_sum(account.own, account.managed)));
  // A remainder of the usual size is the driver's. Of a larger one, the driver's part cannot be told.
  if (rest <= account.usual_overhead()) account.overhead += share(rest);
  account.unexplained = rest;
}

}  // namespace

std::optional<MemoryRequest> request_of(const Failure& failure) {
  if (const auto refusal = refusal_behind(failure)) return MemoryRequest{.is_tensor = true, .bytes = refusal->bytes};
  const std::optional<MemoryRequest> request = decode_request(failure.innermost());
  // When another driver call decided, the runtime had not got as far as the request.
  return request || failure.driver != nullptr ? request : decode_request(*failure.call);
}

uint64_t MemoryAccount::foreign() const { return capped_sum(listed, unexplained); }

uint64_t MemoryAccount::usual_overhead() const { return std::min(kLargestUsualOverhead, total / 4); }

MemoryAccount account_at(const Failure& failure) {
  MemoryAccount account{.device = device_asked(failure)};
  account.state = state_at(failure, account.device);
  count_own(account, failure);
  if (account.device == nullptr) return account;
  account.total = account.device->memory_bytes;
  const GpuHealth* health = recent_evidence(failure, failure.process->trace().gpu_health, [&](const GpuHealth& gpu) {
    return gpu.uuid == account.device->uuid && gpu.used_bytes >= 0 && gpu.total_bytes >= 0;
  });
  if (account.state != nullptr && account.state->result == 0) {
    account.total = account.state->total_bytes;
    account.free = account.state->free_bytes;
  } else if (health != nullptr) {
    account.free = excess(health->total_bytes, health->used_bytes);
  }
  const uint64_t charged = find_neighbours(account, failure, health);
  if (account.free) divide_the_rest(account, charged);
  return account;
}

std::vector<MemoryHolder> host_holders(const Failure& failure, const MemoryAccount& account) {
  return holders_where(failure, account.state, [](const AllocationSite& site) { return !is_on_gpu(site); });
}

bool is_on_gpu(const AllocationSite& site) {
  return site.kind != ObjectKind::pinned_memory && site.kind != ObjectKind::registered_memory && site.device >= 0;
}

}  // namespace cudatrace
