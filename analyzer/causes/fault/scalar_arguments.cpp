#include "analyzer/causes/fault/scalar_arguments.h"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {
namespace {

constexpr size_t kFewestEarlierLaunches = 3;
constexpr size_t kMostEarlierLaunches = 1000;
// A value differs sharply when it is this many times the largest before it, or the first that is negative.
constexpr double kSharpFactor = 64;

// Nothing for a size that no integer has.
std::optional<int64_t> as_integer(Bytes bytes, bool is_unsigned) {
  switch (bytes.size()) {
    case 1:
      return is_unsigned ? int64_t{read_at<uint8_t>(bytes, 0)} : int64_t{read_at<int8_t>(bytes, 0)};
    case 2:
      return is_unsigned ? int64_t{read_at<uint16_t>(bytes, 0)} : int64_t{read_at<int16_t>(bytes, 0)};
    case 4:
      return is_unsigned ? int64_t{read_at<uint32_t>(bytes, 0)} : int64_t{read_at<int32_t>(bytes, 0)};
    case 8:
      return read_at<int64_t>(bytes, 0);
    default:
      return std::nullopt;
  }
}

// The bits of an everyday floating-point number make an enormous integer, so those of no known type may be either.
std::optional<std::string> as_everyday_real(Bytes bytes) {
  const auto if_everyday = [](auto value) {
    const bool is_everyday = std::abs(value) > 1e-9 && std::abs(value) < 1e9;
    return is_everyday ? std::optional(fmt::format("{}", value)) : std::nullopt;
  };
  if (bytes.size() == sizeof(float)) return if_everyday(read_at<float>(bytes, 0));
  return bytes.size() == sizeof(double) ? if_everyday(read_at<double>(bytes, 0)) : std::nullopt;
}

bool is_integer_type(std::string_view type) {
  return std::ranges::all_of(split(type, ' '), [](std::string_view word) {
    return word == "unsigned" || word == "signed" || word == "char" || word == "short" || word == "int" ||
           word == "long" || word == "bool";
  });
}

std::vector<std::vector<KernelArgument>> earlier_arguments(const Process& process, const Call& launch) {
  std::vector<std::vector<KernelArgument>> earlier;
  for (const Call& call : process.calls_between(0, launch.start) | std::views::reverse) {
    const bool is_same_place = call.stack == launch.stack && call.kernel == launch.kernel && &call != &launch;
    if (!is_same_place || !call.succeeded() || !starts_kernels(call)) continue;
    if (const std::optional<Launch> other = launch_of(process, call)) earlier.push_back(written_arguments(*other));
    if (earlier.size() == kMostEarlierLaunches) break;
  }
  return earlier;
}

std::optional<ScalarArgument::Usual> departure(int64_t value, const std::vector<int64_t>& before) {
  if (before.size() < kFewestEarlierLaunches) return std::nullopt;
  const auto [lowest, highest] = std::ranges::minmax(before);
  const auto size_of = [](int64_t number) { return std::abs(static_cast<double>(number)); };
  const bool is_far = size_of(value) > kSharpFactor * std::max({size_of(lowest), size_of(highest), kSharpFactor});
  if (!is_far && (value >= 0 || lowest < 0)) return std::nullopt;
  return ScalarArgument::Usual{lowest, highest, before.size()};
}

std::optional<ScalarArgument> read_scalar(size_t index, Bytes bytes, const std::string& type,
                                          const std::vector<std::vector<KernelArgument>>& earlier) {
  ScalarArgument scalar{.index = index, .type = type};
  const bool is_unsigned = type.starts_with("unsigned");
  const std::optional<int64_t> value = as_integer(bytes, is_unsigned);
  if (!value) return std::nullopt;
  if (type == "float" && bytes.size() == sizeof(float)) {
    scalar.text = fmt::format("{}", read_at<float>(bytes, 0));
  } else if (type == "double" && bytes.size() == sizeof(double)) {
    scalar.text = fmt::format("{}", read_at<double>(bytes, 0));
  } else if (const auto real = type.empty() ? as_everyday_real(bytes) : std::nullopt) {
    scalar.text = fmt::format("{}, or {} in floating point", *value, *real);
  } else if (type.empty() || is_integer_type(type)) {
    scalar.text = is_unsigned ? std::to_string(static_cast<uint64_t>(*value)) : std::to_string(*value);
    std::vector<int64_t> before;
    for (const std::vector<KernelArgument>& arguments : earlier) {
      if (index < arguments.size()) before.push_back(as_integer(arguments[index].bytes, is_unsigned).value_or(0));
    }
    scalar.departs_from = departure(*value, before);
  } else {
    return std::nullopt;
  }
  return scalar;
}

}  // namespace

std::vector<ScalarArgument> scalars_of(const Process& process, const Suspect& suspect) {
  const std::optional<Launch> launch = launch_of(process, *suspect.shown.launch);
  if (!launch || !suspect.has_arguments || suspect.launches != 1 || process.peer().scalars_withheld) return {};
  const std::vector<KernelArgument> arguments = written_arguments(*launch);
  auto types = kernel_parameters(launch->kernel->name).value_or(std::vector<KernelParameter>());
  if (types.size() != arguments.size()) types.assign(arguments.size(), {});
  const auto earlier = earlier_arguments(process, *launch->call);
  std::vector<ScalarArgument> scalars;
  for (size_t i = 0; i < arguments.size(); ++i) {
    const bool is_pointer = std::ranges::any_of(suspect.pointers, [&](const PointerArgument& pointer) {
      return pointer.index == i && !pointer.is_plain_zero();
    });
    if (is_pointer || arguments[i].bytes.size() != arguments[i].size) continue;
    if (auto scalar = read_scalar(i, arguments[i].bytes, types[i].type, earlier)) scalars.push_back(std::move(*scalar));
  }
  return scalars;
}

}  // namespace cudatrace
