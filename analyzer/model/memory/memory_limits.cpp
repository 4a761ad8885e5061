#include "analyzer/model/memory/memory_limits.h"

#include <charconv>
#include <cmath>
#include <map>

#include "analyzer/model/memory/pointee.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// "1G" or "512MB".
std::optional<uint64_t> mps_size(std::string_view text) {
  uint64_t number = 0;
  const auto [rest, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  const std::string unit = lower_case(text.substr(rest - text.data()));
  if (error != std::errc()) return std::nullopt;
  if (unit == "g" || unit == "gb") return capped_product(number, uint64_t{1} << 30);
  if (unit == "m" || unit == "mb") return capped_product(number, uint64_t{1} << 20);
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> mps_limit(const Process& process, const Device& device, Time time) {
  for (const std::string_view entry : split(process.variable(kMpsLimitVariable, time).value_or(""), ',')) {
    const std::vector<std::string_view> parts = split(entry, '=');
    if (parts.size() != 2) continue;
    const std::string_view gpu = trimmed(parts[0]);
    const bool is_uuid = gpu.starts_with("GPU-") && device.uuid.starts_with(gpu);
    if (is_uuid || gpu == std::to_string(device.ordinal)) return mps_size(trimmed(parts[1]));
  }
  return std::nullopt;
}

std::string torch_settings_with(const Process& process, std::string_view option, Time time) {
  // Every release reads the first name, but they differ in which of the two wins.
  constexpr std::string_view kOldName = "PYTORCH_CUDA_ALLOC_CONF";
  constexpr std::string_view kNewName = "PYTORCH_ALLOC_CONF";
  const std::string_view name =
      process.variable(kNewName, time) && !process.variable(kOldName, time) ? kNewName : kOldName;
  const std::string_view before = process.variable(name, time).value_or("");
  return fmt::format("{}={}", name, shell_quote(fmt::format("{}{}{}", before, before.empty() ? "" : ",", option)));
}

const Raised* raised_after(const Failure& failure) {
  constexpr Time kSoon = 5 * kSecond;
  for (const RaisedChain& chain : failure.process->peer().endings.raised) {
    const Raised& raised = chain.front();
    if (raised.thread == failure.thread && raised.time >= failure.time && raised.time - failure.time < kSoon) {
      return &raised;
    }
  }
  return nullptr;
}

PoolReserve largest_reserve(const Process& process, std::string_view pool, Time time) {
  std::map<std::pair<int, Id>, uint64_t> by_device_and_stack;
  for (const ObjectKind kind : {ObjectKind::device_memory, ObjectKind::pool_memory, ObjectKind::physical_memory}) {
    for (const Object* object : process.objects().alive_of_kind(kind, time)) {
      uint64_t& bytes = by_device_and_stack[{object->device, object->created.stack}];
      bytes = capped_sum(bytes, object->size);
    }
  }
  PoolReserve largest;
  PoolReserve current;
  for (const auto& [key, bytes] : by_device_and_stack) {
    const Device* device = process.device(key.first);
    if (device == nullptr || pool_owner(process, key.second) != pool) continue;
    current = {device, capped_sum(current.device == device ? current.bytes : 0, bytes)};
    if (current.bytes > largest.bytes) largest = current;
  }
  return largest;
}

uint64_t bytes_asked_in(std::string_view message) {
  constexpr std::string_view kUnits[] = {"b", "kib", "mib", "gib", "tib", "pib"};
  constexpr size_t kLongestSize = 32;
  constexpr double kLargest = 0x1p63;
  const size_t space = message.find(' ', message.find("allocat"));
  if (space == std::string_view::npos) return 0;
  std::string text = lower_case(message.substr(space, kLongestSize));
  std::erase_if(text, [](char c) { return c == ' ' || c == ','; });
  double number = 0;
  const std::string_view unit = std::from_chars(text.data(), text.data() + text.size(), number).ptr;
  for (int power = 0; const std::string_view name : kUnits) {
    const double bytes = std::ldexp(number, 10 * power++);
    if (unit.starts_with(name) && bytes > 0) return static_cast<uint64_t>(std::min(bytes, kLargest));
  }
  return 0;
}

}  // namespace cudatrace
