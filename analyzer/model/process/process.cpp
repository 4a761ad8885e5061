#include "analyzer/model/process/process.h"

#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"
#include "shim/format/libraries.h"

namespace cudatrace {

Process::Process(const Trace& trace, Symbolizer& symbolizer, const Job& job, const Peer& peer)
    : trace_(&trace), job_(&job), peer_(&peer), objects_(trace.objects), stacks_(trace, symbolizer) {
  for (const Call& call : trace.calls) {
    ++counts_[call.function];
    if (call.succeeded()) last_successes_[call.function] = call.start;
  }
  std::unordered_map<Id, uint64_t> counted;
  for (const ThreadRecord& thread : trace.threads) {
    for (Id id = 1; id < std::max(thread.calls.size(), thread.last_success.size()); ++id) {
      if (thread.calls[id] == 0) continue;
      counts_[id] = std::max(counts_[id], counted[id] += thread.calls[id]);
      last_successes_[id] = std::max(last_successes_[id], thread.last_success[id]);
    }
  }
  for (const format::LibraryCalls& calls : trace.records<format::LibraryCalls>()) {
    counts_[calls.function] = std::max(counts_[calls.function], calls.count);
    last_successes_[calls.function] = std::max(last_successes_[calls.function], calls.last_success);
  }
  last_launch_ = last_success([&](const Function& function) {
    return function.effect == Effect::launch || function.effect == Effect::graph_launch;
  });
}

std::optional<std::string_view> Process::variable(std::string_view name, Time time) const {
  const auto& all = trace_->environments;
  if (all.empty()) return std::nullopt;
  const auto after = std::ranges::upper_bound(all, time, {}, &Environment::time);
  for (const std::string_view entry : (after == all.begin() ? after : std::prev(after))->variables) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

std::optional<std::string_view> Process::host_fact(std::string_view name) const {
  const auto& facts = trace_->host_facts;
  const auto fact = std::ranges::find(facts.rbegin(), facts.rend(), name, &HostFact::name);
  return fact == facts.rend() ? std::nullopt : std::optional(fact->value);
}

const Binary* Process::binary_holding(uint64_t address, Time time) const {
  for (const auto& [id, binary] : trace_->binaries) {
    const bool is_loaded = binary.unloaded == 0 || binary.unloaded > time;
    if (is_loaded && address >= binary.begin && address < binary.end) return &binary;
  }
  return nullptr;
}

int Process::driver_version() const {
  return trace_->driver && trace_->driver->version_result == 0 ? std::max(trace_->driver->version, 0) : 0;
}

std::string_view Process::driver_release() const {
  constexpr std::string_view kPrefix = "libcuda.so.";
  const std::string_view file = driver_binary() != nullptr ? base_name(driver_binary()->real_path) : "";
  const std::string_view suffix = file.starts_with(kPrefix) ? file.substr(kPrefix.size()) : "";
  // Tegra and WSL name the file libcuda.so.1.1.
  if (contains(suffix, ".") && !suffix.starts_with("1.")) return suffix;
  return host_fact("nvml_driver").value_or("");
}

const Device* Process::device_of_context(uint64_t context, Time time) const {
  if (const Object* object = objects_.latest(ObjectKind::context, context, time)) {
    if (const Device* owner = device(object->device)) return owner;
  }
  const auto& devices = trace_->devices;
  if (devices.empty()) return nullptr;
  const Device& first = devices.begin()->second;
  const bool alike = std::ranges::all_of(devices, [&](const auto& other) { return other.second.name == first.name; });
  return alike ? &first : nullptr;
}

std::string Process::called_name(Id function, Id outer, Id stack) const {
  // A library's static runtime lies between the library's call and the driver's, and only the stack shows it.
  const bool outer_is_next = outer != 0 && !format::is_library(trace_->function(outer).api);
  const Function& called = trace_->function(outer_is_next ? outer : function);
  const bool may_have_runtime = !trace_->runtimes.empty() || trace_->process.has(ProcessRecord::kForked);
  if ((called.api == Api::driver && may_have_runtime) || called.name.empty()) {
    if (std::string entry = runtime_entry(stacks_.whole(stack)); !entry.empty()) return entry;
  }
  return called.name.empty() ? "a CUDA call" : std::string(called.shown_name);
}

std::span<const Call> Process::calls_between(Time from, Time to) const {
  const auto& calls = trace_->calls;
  const auto first = std::ranges::lower_bound(calls, from, {}, &Call::start);
  return {first, std::ranges::upper_bound(first, calls.end(), to, {}, &Call::start)};
}

bool Process::has_gap_between(Time from, Time to) const {
  return std::ranges::any_of(trace_->gaps, [&](const Gap& gap) { return gap.from < to && gap.to > from; });
}

uint64_t Process::count_calls(const std::function<bool(const Function&)>& matches) const {
  uint64_t total = 0;
  for (const auto& [id, count] : counts_) total += matches(trace_->function(id)) ? count : 0;
  return total;
}

Time Process::last_success(const std::function<bool(const Function&)>& matches) const {
  Time last = 0;
  for (const auto& [id, time] : last_successes_) {
    if (time > last && matches(trace_->function(id))) last = time;
  }
  return last;
}

}  // namespace cudatrace
