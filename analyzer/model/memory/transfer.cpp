#include "analyzer/model/memory/transfer.h"

namespace cudatrace {
namespace {

using Place = TransferSide::Place;

enum MemoryType : uint8_t { kHost = 1, kDevice = 2, kArray = 3, kUnified = 4 };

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
  const std::optional<uint64_t> type = call.find(roles.type);
  if (type == kUnified) return {{roles.device, Place::either}};
  if (type ? type == kDevice : call.find(roles.device).has_value()) return {{roles.device, Place::device}};
  if (type ? type == kHost : call.find(roles.host).has_value()) return {{roles.host, Place::host}};
  if (call.find(roles.anywhere)) return {{roles.anywhere, place_by_direction(call, roles.is_source)}};
  return std::nullopt;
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
    const std::array first = {call[roles.x], call[roles.y], call[roles.z]};
    if (call[roles.array] != 0 && call.find(roles.type).value_or(kArray) == kArray) {
      transfer.arrays.push_back({call[roles.array], roles.is_source, first});
    }
    const auto address = address_role(call, roles);
    if (!address) continue;
    TransferSide side{roles.is_source, address->second, call[address->first], call[roles.pitch], call[roles.rows]};
    side.span = capped_sum(position(side, first[0], first[1], first[2]),
                           position(side, transfer.width, transfer.height - 1, transfer.depth - 1));
    transfer.sides.push_back(side);
  }
  return transfer;
}

}  // namespace cudatrace
