#include "analyzer/model/memory/transfer.h"

#include "analyzer/support/saturating.h"

namespace cudatrace {
namespace {

using Place = TransferSide::Place;

struct SideRoles {
  bool is_source;
  Role anywhere, host, device, array, type, pitch, rows, x, y, z;
};

constexpr SideRoles kSource = {true,           Role::src,       Role::src_host, Role::src_device, Role::src_array,
                               Role::src_type, Role::src_pitch, Role::src_rows, Role::src_x,      Role::src_y,
                               Role::src_z};
constexpr SideRoles kDestination = {false,           Role::dst,      Role::dst_host,  Role::dst_device,
                                    Role::dst_array, Role::dst_type, Role::dst_pitch, Role::dst_rows,
                                    Role::dst_x,     Role::dst_y,    Role::dst_z};

uint64_t position(const TransferSide& side, uint64_t x, uint64_t y, uint64_t z) {
  return capped_sum(capped_product(capped_sum(capped_product(z, side.slice_rows), y), side.pitch), x);
}

Place place_by_direction(const Call& call, bool is_source) {
  constexpr uint64_t kDefault = 4;
  const uint64_t direction = call.find(Role::direction).value_or(kDefault);
  if (direction >= kDefault) return Place::either;
  // cudaMemcpyKind has one bit for a source on the device, and one for a destination there.
  return (direction & (is_source ? 2 : 1)) != 0 ? Place::device : Place::host;
}

// Which argument holds the side's address, and where the call says that it lies. Nothing for an array or a symbol.
std::optional<std::pair<Role, Place>> address_role(const Call& call, const SideRoles& roles) {
  enum MemoryType : uint8_t { kHost = 1, kDevice = 2, kUnified = 4 };
  const std::optional<uint64_t> type = call.find(roles.type);
  if (type == kUnified) return {{roles.device, Place::either}};
  if (type ? type == kDevice : call.find(roles.device).has_value()) return {{roles.device, Place::device}};
  if (type ? type == kHost : call.find(roles.host).has_value()) return {{roles.host, Place::host}};
  if (call.find(roles.anywhere)) return {{roles.anywhere, place_by_direction(call, roles.is_source)}};
  return std::nullopt;
}

std::optional<TransferSide> side_of(const Call& call, const SideRoles& roles) {
  const auto address = address_role(call, roles);
  if (!address) return std::nullopt;
  TransferSide side{.is_source = roles.is_source,
                    .declared = address->second,
                    .address = call[address->first],
                    .pitch = call[roles.pitch],
                    .slice_rows = call[roles.rows]};
  side.start = position(side, call[roles.x], call[roles.y], call[roles.z]);
  return side;
}

}  // namespace

std::optional<Transfer> decode_transfer(const Call& call) {
  // Beside an array, the runtime counts a 3D extent in elements of a size that the call does not give.
  const bool counts_elements = call.is_runtime() && (call[Role::src_array] != 0 || call[Role::dst_array] != 0);
  if ((call.effect() != Effect::transfer && call.effect() != Effect::graph_edit) || counts_elements)
    return std::nullopt;
  const uint64_t unit = call.find(Role::element_size).value_or(call.info->unit);
  Transfer transfer{.width = capped_product(call[Role::width], unit),
                    .height = call.find(Role::height).value_or(1),
                    .depth = call.find(Role::depth).value_or(1),
                    .pitched = call.find(Role::height).has_value(),
                    .is_set = call.is(Trait::fills),
                    .is_async = call.is(Trait::async)};
  if (transfer.bytes() == 0) return std::nullopt;
  for (const SideRoles& roles : {kDestination, kSource}) {
    std::optional<TransferSide> side = side_of(call, roles);
    if (!side) continue;
    side->span = capped_sum(side->start, position(*side, transfer.width, transfer.height - 1, transfer.depth - 1));
    transfer.sides.push_back(*side);
  }
  return transfer;
}

uint64_t Transfer::bytes() const { return capped_product(capped_product(width, height), depth); }

std::optional<Transfer> transfer_of(const Failure& failure) {
  std::optional<Transfer> transfer = decode_transfer(failure.innermost());
  if (!transfer) transfer = decode_transfer(*failure.call);
  if (!transfer) return std::nullopt;
  const Pointees pointees(failure);
  for (TransferSide& side : transfer->sides) side.pointee = pointees.at(side.address, failure.innermost().start);
  return transfer;
}

std::vector<const Object*> symbol_candidates(const Failure& failure) {
  const std::optional<uint64_t> symbol = failure.call->find(Role::symbol);
  if (!symbol) return {};
  const Process& process = *failure.process;
  const auto all = process.objects().alive_of_kind(ObjectKind::global_variable, failure.end);
  // The runtime asks the driver for a variable in the first call that names it.
  const auto calls = process.calls_between(0, failure.time);
  const auto first = std::ranges::find_if(calls, [&](const Call& call) { return call.find(Role::symbol) == symbol; });
  std::vector<const Object*> asked_for = all;
  std::erase_if(asked_for, [&](const Object* variable) {
    return first == calls.end() || variable->created.time < first->start || variable->created.time > first->finish();
  });
  return asked_for.empty() ? all : asked_for;
}

}  // namespace cudatrace
