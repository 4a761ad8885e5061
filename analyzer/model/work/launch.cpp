#include "analyzer/model/work/launch.h"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "analyzer/model/work/work_graph.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {
namespace {

constexpr uint64_t kCooperativeAttribute = 2;
constexpr uint64_t kClusterAttribute = 4;
constexpr uint64_t kDependentLaunchAttribute = 6;
constexpr uint64_t kClusterModeAttribute = 17;
constexpr uint64_t kSharedMemoryModeAttribute = 18;

Dim3 dimensions(const Call& call, Role role) {
  const auto value = [&](size_t axis) { return static_cast<uint32_t>(call.find(role, axis).value_or(0)); };
  return {value(0), value(1), value(2)};
}

void read_attributes(Words words, Launch& launch) {
  for (size_t i = 0; i + 2 < words.size(); i += 3) {
    const auto first = static_cast<uint32_t>(words[i + 1]);
    if (words[i] == kCooperativeAttribute && first != 0) launch.cooperative = true;
    const Allowance allowance = std::min(Allowance{first}, Allowance::oversized);
    if (words[i] == kClusterModeAttribute) launch.cluster_allowance = allowance;
    if (words[i] == kSharedMemoryModeAttribute) launch.shared_memory_allowance = allowance;
    if (words[i] == kClusterAttribute) {
      launch.cluster = {first, static_cast<uint32_t>(words[i + 1] >> 32), static_cast<uint32_t>(words[i + 2])};
    }
  }
}

}  // namespace

uint64_t Dim3::count() const {
  uint64_t product = 0;
  return __builtin_mul_overflow(uint64_t{x} * y, z, &product) ? std::numeric_limits<uint64_t>::max() : product;
}

std::string Dim3::text() const {
  if (z != 1) return fmt::format("{} x {} x {}", x, y, z);
  return y != 1 ? fmt::format("{} x {}", x, y) : std::to_string(x);
}

std::optional<uint64_t> KernelArgument::word() const {
  if (size != sizeof(uint64_t) || bytes.size() != size) return std::nullopt;
  return read_at<uint64_t>(bytes, 0);
}

std::vector<KernelArgument> Launch::arguments() const {
  std::vector<KernelArgument> found;
  const auto bytes = call->items.find(ItemType::kernel_arguments);
  if (kernel == nullptr || !kernel->layout || !bytes) return found;
  for (const auto& [offset, size] : kernel->layout->pairs()) {
    found.push_back({size, offset < bytes->size() ? bytes->substr(offset, size) : Bytes()});
  }
  return found;
}

std::optional<Launch> launch_of(const Process& process, const Call& call) {
  if (!call.find(Role::grid) || (call.has(Call::kUnreadable) && call[Role::grid] == 0)) return std::nullopt;
  Launch launch{.call = &call,
                .kernel = find_id(process.trace().kernels, call.kernel),
                .function = call[Role::kernel] != 0 ? call[Role::kernel] : call[Role::parent],
                .grid = dimensions(call, Role::grid),
                .block = dimensions(call, Role::block),
                .shared_bytes = call[Role::shared_bytes],
                .stream = stream_of(call),
                .cooperative = call.is(Trait::cooperative),
                .in_graph = call.effect() == Effect::graph_node || call.has(Call::kCaptured)};
  read_attributes(call.items.words(ItemType::launch_attributes), launch);
  if (const Words buffer = call.items.words(ItemType::argument_buffer); !buffer.empty()) {
    launch.argument_buffer_size = buffer[0];
  }
  return launch;
}

bool is_dependent_launch(const Call& call) {
  const Words words = call.items.words(ItemType::launch_attributes);
  for (size_t i = 0; i + 2 < words.size(); i += 3) {
    if (words[i] == kDependentLaunchAttribute && static_cast<uint32_t>(words[i + 1]) != 0) return true;
  }
  return false;
}

std::optional<Launch> launch_of(const Failure& failure) {
  std::optional<Launch> launch = launch_of(*failure.process, failure.innermost());
  if (!launch) launch = launch_of(*failure.process, *failure.call);
  if (launch && launch->kernel == nullptr) launch->kernel = failure.kernel();
  return launch;
}

std::string kernel_name(const Kernel* kernel) { return kernel != nullptr ? demangle(kernel->name) : ""; }

std::string mangled_kernel_name(const Failure& failure) {
  const Process& process = *failure.process;
  if (const Kernel* kernel = failure.kernel(); kernel != nullptr && !kernel->name.empty()) {
    return std::string(kernel->name);
  }
  const Call& inner = failure.innermost();
  if (const auto name = inner.text(Role::name); name && inner.effect() == Effect::lookup) return std::string(*name);
  const HostFunction* function = failure.first_evidence(process.trace().host_functions);
  if (function == nullptr) return "";
  return function->name.empty() ? process.stacks().function_at(function->location).mangled
                                : std::string(function->name);
}

std::string kernel_name(const Failure& failure) { return demangle(mangled_kernel_name(failure)); }

}  // namespace cudatrace
