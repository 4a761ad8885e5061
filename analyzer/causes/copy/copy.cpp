#include "analyzer/causes/copy/copy.h"

#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/attributes.h"

namespace cudatrace {

using TransferRule = Rule<Failure, Transfer>;
CUDATRACE_RULES(kTransferRules, TransferRule, copy_pitch, copy_with_null, copy_after_free, copy_direction, copy_overrun,
                copy_past_array, copy_past_symbol, copy_beyond_allocation, copy_needs_pinned);

namespace {

// From the driver's call where there was one, otherwise from the runtime's. Nothing for an empty transfer.
std::optional<Transfer> transfer_of(const Failure& failure) {
  std::optional<Transfer> transfer = decode_transfer(failure.innermost());
  if (!transfer) transfer = decode_transfer(*failure.call);
  if (!transfer) return std::nullopt;
  for (TransferSide& side : transfer->sides)
    side.pointee = check_pointer(failure, side.address, side.span, failure.innermost().start);
  return transfer;
}

std::string side_check(const TransferSide& side) {
  const Pointee& pointee = side.pointee;
  std::string text = fmt::format("the {} is {}", side.role(), describe_pointee(pointee));
  if (pointee.is(Pointee::State::host)) text += ", not pinned";
  if (pointee.object != nullptr && !pointee.pinned) text += fmt::format(" on GPU {}", pointee.object->device);
  return pointee.fits() ? fmt::format("{}; the range of {} fits", text, exact_size(side.span)) : text;
}

std::string ability_check(const Device& device) {
  const auto has = [&](DeviceAttribute which) -> std::string_view {
    const std::optional<uint64_t> value = attribute(device, which);
    return !value ? "unknown" : *value != 0 ? "yes" : "no";
  };
  return fmt::format("GPU {}: copies beside kernels {}, maps host memory {}, unified addressing {}, integrated {}",
                     device.ordinal, has(DeviceAttribute::gpu_overlap), has(DeviceAttribute::can_map_host_memory),
                     has(DeviceAttribute::unified_addressing), has(DeviceAttribute::integrated));
}

}  // namespace

std::optional<Diagnosis> refused_transfer(const Failure& failure) {
  using namespace result;
  if (!failure.has_result({kInvalidValue, kInvalidPitch, kInvalidDevicePointer, kInvalidMemcpyDirection}))
    return std::nullopt;
  const std::optional<Transfer> transfer = transfer_of(failure);
  return transfer ? first_answer(kTransferRules, failure, *transfer) : std::nullopt;
}

std::vector<std::string> copy_checks(const Failure& failure) {
  const std::optional<Transfer> transfer = transfer_of(failure);
  if (!transfer) return {};
  std::vector<std::string> checks;
  for (const TransferSide& side : transfer->sides) checks.push_back(side_check(side));
  if (const Device* device = failure.device()) checks.push_back(ability_check(*device));
  return checks;
}

}  // namespace cudatrace
