#include "analyzer/model/calls.h"

#include "analyzer/model/call_text.h"
#include "analyzer/model/launch.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// The starts of the names of the functions that need each feature, after "cu" or "cuda".
constexpr std::pair<std::string_view, DeviceAttribute> kFeatureStems[] = {
    {"MemHostGetDevicePointer", DeviceAttribute::can_map_host_memory},
    {"HostGetDevicePointer", DeviceAttribute::can_map_host_memory},
    {"MemAllocManaged", DeviceAttribute::managed_memory},
    {"MallocManaged", DeviceAttribute::managed_memory},
    {"MemPrefetch", DeviceAttribute::concurrent_managed_access},
    {"MemAdvise", DeviceAttribute::concurrent_managed_access},
    {"MemAllocAsync", DeviceAttribute::memory_pools},
    {"MemAllocFromPool", DeviceAttribute::memory_pools},
    {"MallocAsync", DeviceAttribute::memory_pools},
    {"MallocFromPool", DeviceAttribute::memory_pools},
    {"MemPool", DeviceAttribute::memory_pools},
    {"DeviceGetDefaultMemPool", DeviceAttribute::memory_pools},
    {"DeviceGetMemPool", DeviceAttribute::memory_pools},
    {"MemCreate", DeviceAttribute::virtual_memory},
    {"MemAddressReserve", DeviceAttribute::virtual_memory},
    {"MemGetAllocationGranularity", DeviceAttribute::virtual_memory},
    {"MemHostRegister", DeviceAttribute::host_register},
    {"HostRegister", DeviceAttribute::host_register},
};

}  // namespace

bool starts_driver(const Call& call) { return call.effect() == Effect::init && !call.is(Trait::query); }

bool makes_context(const Call& call) {
  return call.effect() == Effect::device && call.info->kind == ObjectKind::context;
}

bool makes_own_context(const Call& call) { return makes_context(call) && call.info->column_of(Role::flags); }

bool ends_context(const Process& process, const Moment& moment) {
  const Function& function = process.trace().function(moment.function);
  return function.effect == Effect::release && function.kind == ObjectKind::context;
}

bool times_events(const Call& call) { return call.info->column_of(Role::end_event).has_value(); }

bool enables_peer_access(const Call& call) { return call.name().ends_with("EnablePeerAccess"); }

// Every other load makes a module or a library.
bool is_link_step(const Call& call) { return call.effect() == Effect::load && call.info->kind == ObjectKind{}; }

std::optional<std::string_view> looked_up_name(const Call& call) {
  if (call.effect() != Effect::lookup) return std::nullopt;
  return call.text(call.info->column_of(Role::variable) ? Role::variable : Role::name);
}

std::optional<int64_t> bad_ordinal_in(const Call& call, int64_t count) {
  for (size_t i = 0; i < call.info->columns.size(); ++i) {
    // Role::device marks only a call's first GPU, and a call between peers names two.
    const Column& column = call.info->columns[i];
    const bool is_device = column.type == "CUdevice" || column.name == "ordinal" || column.name == "device" ||
                           column.name.ends_with("Device");
    if (!is_device || column.is_output || column.form != Function::kSigned) continue;
    const auto ordinal = static_cast<int64_t>(call.word(i).value_or(0));
    if (ordinal < 0 || ordinal >= count) return ordinal;
  }
  return std::nullopt;
}

std::optional<uint64_t> opted_in_bytes(const Call& call) {
  const auto which = static_cast<uint64_t>(KernelAttribute::max_dynamic_shared_bytes);
  if (!call.find(Role::kernel) || call.find(Role::attribute) != which) return std::nullopt;
  return static_cast<uint32_t>(call[Role::value]);
}

std::optional<uint64_t> stack_limit_set_by(const Call& call) {
  constexpr uint64_t kStackSizeLimit = 0;
  if (call.find(Role::kernel) || call.find(Role::attribute) != kStackSizeLimit) return std::nullopt;
  return call[Role::value];
}

std::optional<DeviceAttribute> feature_needed(const Failure& failure) {
  constexpr uint64_t kMappedFlag = 2;
  const Call& call = failure.innermost();
  if (const auto launch = launch_of(failure)) {
    if (launch->cluster && launch->cluster->count() > 1) return DeviceAttribute::cluster_launch;
    return launch->cooperative ? std::optional(DeviceAttribute::cooperative_launch) : std::nullopt;
  }
  if (call.info->kind == ObjectKind::pinned_memory && (call[Role::flags] & kMappedFlag) != 0) {
    return DeviceAttribute::can_map_host_memory;
  }
  const std::string_view prefix = call.is_runtime() ? "cuda" : "cu";
  const std::string_view stem = call.name().substr(std::min(call.name().size(), prefix.size()));
  for (const auto& [start, feature] : kFeatureStems) {
    if (stem.starts_with(start)) return feature;
  }
  return std::nullopt;
}

const Kernel* kernel_of(const Process& process, const Call& call) {
  return find_id(process.trace().kernels, call.kernel);
}

std::string_view function_at(const Process& process, const Moment& moment) {
  return process.trace().function(moment.function).name;
}

std::string_view enumerator_name(const Process& process, std::string_view type, uint64_t value) {
  return process.trace().enumerator(type, value);
}

std::string line_of_call(const Process& process, const Call& call) { return call_line(process.trace(), call); }

bool has_called(const Process& process, std::initializer_list<std::string_view> parts) {
  return process.count_calls([&](const Function& function) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(function.name, part); });
  }) != 0;
}

std::span<const Failure> failures_before(const Failure& failure) {
  return {failure.process->failures().data(), &failure};
}

}  // namespace cudatrace
