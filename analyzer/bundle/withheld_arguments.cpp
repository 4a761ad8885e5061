#include "analyzer/bundle/withheld_arguments.h"

#include "analyzer/causes/fault/suspects.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {
namespace {

constexpr uint64_t kFirstStandIn = 0xeeee'eeee'0000'0001;

// The last word may be short.
template <class Visit>
void for_each_argument_word(Bytes bytes, Visit visit) {
  for (size_t at = 0; at < bytes.size(); at += sizeof(uint64_t)) {
    const size_t size = std::min(sizeof(uint64_t), bytes.size() - at);
    uint64_t word = 0;
    std::memcpy(&word, bytes.data() + at, size);
    visit(at, size, word);
  }
}

std::map<uint64_t, uint64_t> allocated_stretches(const Trace& trace) {
  std::vector<std::pair<uint64_t, uint64_t>> ranges;
  for (const Object& object : trace.objects) {
    if (format::is_memory(object.kind)) ranges.emplace_back(object.handle, object.handle + object.size);
  }
  std::ranges::sort(ranges);
  std::map<uint64_t, uint64_t> stretches;
  for (const auto& [begin, end] : ranges) {
    const bool is_apart = stretches.empty() || stretches.rbegin()->second < begin;
    uint64_t& reach = is_apart ? stretches[begin] : stretches.rbegin()->second;
    reach = std::max(reach, end);
  }
  return stretches;
}

}  // namespace

WithheldArguments::WithheldArguments(const Trace& trace) : trace_(&trace), memory_(allocated_stretches(trace)) {
  for (const auto& [id, kernel] : trace.kernels) find_slots(kernel);
  for (const format::Pointer& pointer : trace.pointers) {
    if (pointer.memory_type != 0 || pointer.host_readable != 0) pointers_.insert(pointer.address);
  }
  for (const Call& call : trace.calls) {
    for_each_argument_word(call.items.text(ItemType::kernel_arguments), [&](size_t at, size_t, uint64_t word) {
      if (!is_kept(call.kernel, at, word)) {
        stand_ins_.try_emplace(word, kFirstStandIn + stand_ins_.size());
      } else if (word != 0) {
        pointers_.insert(word);
      }
    });
  }
}

void WithheldArguments::find_slots(const Kernel& kernel) {
  const auto layout = kernel.layout.value_or(Words()).pairs();
  const auto types = kernel_parameters(kernel.name).value_or(std::vector<KernelParameter>());
  const bool typed = types.size() == layout.size();
  for (size_t i = 0; i < layout.size(); ++i) {
    const auto [offset, size] = layout[i];
    if (size > sizeof(uint64_t) && size <= kLargestTrustedStruct) {
      for (uint64_t at = 0; at + sizeof(uint64_t) <= size; at += sizeof(uint64_t))
        slots_[{kernel.id, offset + at}] = Slot::untyped;
    }
    if (size != sizeof(uint64_t) || (typed && !types[i].pointer)) continue;
    slots_[{kernel.id, offset}] = typed ? Slot::pointer : Slot::untyped;
  }
}

bool WithheldArguments::is_kept(Id kernel, uint64_t offset, uint64_t word) const {
  const Slot* slot = find_id(slots_, {kernel, offset});
  if (slot != nullptr && (*slot == Slot::pointer || word == 0)) return true;
  const auto above = memory_.upper_bound(word);
  return word != 0 && (pointers_.contains(word) || (above != memory_.begin() && word <= std::prev(above)->second));
}

std::string WithheldArguments::arguments(Id kernel, Bytes original) const {
  std::string bytes(original);
  for_each_argument_word(original, [&](size_t at, size_t size, uint64_t word) {
    if (is_kept(kernel, at, word)) return;
    const uint64_t* stand_in = find_id(stand_ins_, word);
    std::memcpy(bytes.data() + at, stand_in != nullptr ? stand_in : &kFirstStandIn, size);
  });
  return bytes;
}

bool WithheldArguments::reveals_scalar(const format::Pointer& pointer) const {
  if (!stand_ins_.contains(pointer.address) || pointers_.contains(pointer.address)) return false;
  const Call* call = trace_->call_at(pointer.call);
  return call == nullptr || std::ranges::count(call->items.words().all(), pointer.address) == 0;
}

}  // namespace cudatrace
