#include "analyzer/model/transfer.h"

#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

using Place = TransferSide::Place;

// The columns of one side, which differ from the other's by a prefix.
class SideColumns {
 public:
  SideColumns(const Call& call, bool is_source) : call_(&call), prefix_(is_source ? "src" : "dst") {}

  std::optional<uint64_t> find(std::string_view suffix) const { return call_->arg(prefix_ + std::string(suffix)); }
  uint64_t operator[](std::string_view suffix) const { return find(suffix).value_or(0); }

 private:
  const Call* call_;
  std::string prefix_;
};

uint64_t position(const TransferSide& side, uint64_t x, uint64_t y, uint64_t z) {
  return capped_sum(capped_product(capped_sum(capped_product(z, side.slice_rows), y), side.pitch), x);
}

std::optional<TransferSide> described_side(const Call& call, bool is_source) {
  enum MemoryType : uint8_t { kHost = 1, kDevice = 2, kUnified = 4 };
  const SideColumns columns(call, is_source);
  const uint64_t type = columns["MemoryType"];
  if (type != kHost && type != kDevice && type != kUnified) return std::nullopt;
  TransferSide side{.is_source = is_source,
                    .address = columns[type == kHost ? "Host" : "Device"],
                    .pitch = columns["Pitch"],
                    .slice_rows = columns["Height"]};
  if (type != kUnified) side.declared = type == kHost ? Place::host : Place::device;
  side.start = position(side, columns["XInBytes"], columns["Y"], columns["Z"]);
  return side;
}

std::optional<TransferSide> driver_side(const Call& call, bool is_source) {
  const SideColumns columns(call, is_source);
  if (columns.find("MemoryType")) return described_side(call, is_source);
  const uint64_t pitch = call.arg({"dstPitch", "pitch"}).value_or(0);
  if (const auto address = columns.find("Device")) return {{is_source, Place::device, *address, 0, pitch}};
  if (const auto address = columns.find("Host")) return {{is_source, Place::host, *address}};
  if (const auto address = columns.find("")) return {{is_source, Place::either, *address, 0, pitch}};
  return std::nullopt;
}

Place declared_by_kind(const Call& call, bool is_source) {
  constexpr uint64_t kDefault = 4;
  const std::optional<uint64_t> kind = call.arg("kind");
  if (!kind) return contains(call.name(), "Attributes") ? Place::either : Place::device;
  if (*kind >= kDefault) return Place::either;
  // cudaMemcpyKind has one bit for a source on the device, and one for a destination there.
  return (*kind & (is_source ? 2 : 1)) != 0 ? Place::device : Place::host;
}

std::optional<TransferSide> runtime_side(const Call& call, bool is_source) {
  const SideColumns columns(call, is_source);
  TransferSide side{.is_source = is_source, .declared = declared_by_kind(call, is_source)};
  if (columns.find("PtrPtr")) {
    side.address = columns["PtrPtr"];
    side.pitch = columns["PtrPitch"];
    side.slice_rows = columns["PtrYsize"];
    side.start = position(side, columns["PosX"], columns["PosY"], columns["PosZ"]);
    return side;
  }
  const auto address = is_source ? call.arg("src") : call.arg({"dst", "devPtr", "pitchedDevPtrPtr"});
  const bool is_array = contains(call.name(), is_source ? "FromArray" : "ToArray") || contains(call.name(), "ArrayTo");
  if (!address || is_array) return std::nullopt;
  side.address = *address;
  side.pitch = (is_source ? call.arg("spitch") : call.arg({"dpitch", "pitch", "pitchedDevPtrPitch"})).value_or(0);
  side.slice_rows = call.arg("pitchedDevPtrYsize").value_or(0);
  return side;
}

// The driver's memsets count elements.
uint64_t element_size(const Call& call) {
  if (contains(call.name(), "D16")) return 2;
  return contains(call.name(), "D32") ? 4 : call.arg("elementSize").value_or(1);
}

std::optional<Transfer> decode_transfer(const Call& call) {
  const bool is_set = contains(call.name(), "Memset");
  // Beside an array, the runtime counts a 3D extent in elements of a size that the call does not give.
  const bool counts_elements = call.arg("extentWidth") && (call.arg("srcArray") > 0U || call.arg("dstArray") > 0U);
  if ((!is_set && !contains(call.name(), "Memcpy")) || contains(call.name(), "Batch") || counts_elements) {
    return std::nullopt;
  }
  const auto width = call.arg({"WidthInBytes", "Width", "width", "extentWidth", "ByteCount", "N", "count", "size"});
  const auto height = call.arg({"Height", "height", "extentHeight"});
  Transfer transfer{.width = capped_product(width.value_or(0), element_size(call)),
                    .height = height.value_or(1),
                    .depth = call.arg({"Depth", "extentDepth"}).value_or(1),
                    .pitched = height.has_value(),
                    .is_set = is_set,
                    .is_async = call.name().ends_with("Async")};
  if (transfer.bytes() == 0) return std::nullopt;
  for (const bool is_source : {false, true}) {
    std::optional<TransferSide> side = call.is_driver() ? driver_side(call, is_source) : runtime_side(call, is_source);
    if (!side) continue;
    side->span = capped_sum(side->start, position(*side, transfer.width, transfer.height - 1, transfer.depth - 1));
    transfer.sides.push_back(*side);
  }
  return transfer;
}

}  // namespace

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
  const std::optional<uint64_t> symbol = failure.call->arg("symbol");
  if (!symbol) return {};
  const Process& process = *failure.process;
  const auto all = process.objects().alive_of_kind(ObjectKind::global_variable, failure.call->finish());
  // The runtime asks the driver for a variable in the first call that names it.
  const auto calls = process.calls_between(0, failure.time());
  const auto first = std::ranges::find_if(
      calls, [&](const Call& call) { return contains(call.name(), "Symbol") && call.arg("symbol") == symbol; });
  std::vector<const Object*> asked_for = all;
  std::erase_if(asked_for, [&](const Object* variable) {
    return first == calls.end() || variable->created.time < first->start || variable->created.time > first->finish();
  });
  return asked_for.empty() ? all : asked_for;
}

}  // namespace cudatrace
