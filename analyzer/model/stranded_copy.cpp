#include "analyzer/model/stranded_copy.h"

#include <algorithm>

#include "analyzer/model/blockages.h"
#include "analyzer/model/calls.h"
#include "analyzer/model/core_dump.h"
#include "analyzer/model/graphs.h"
#include "analyzer/model/xid.h"

namespace cudatrace {
namespace {

// Each of these costs a walk through the calls.
constexpr size_t kMostEndsExamined = 256;

bool lies_in(const MmuFault& access, const Object& memory) {
  constexpr uint64_t kPageSize = 4096;
  return covers(memory, access.page) || memory.handle - access.page < kPageSize;
}

// Null when that call has no record.
const Call* call_at(const Process& process, const format::Moment& moment) {
  const auto calls = process.calls_between(moment.time, moment.time);
  const auto found =
      std::ranges::find_if(calls, [&](const Call& call) { return call.is_driver() && call.thread == moment.thread; });
  return found != calls.end() ? &*found : nullptr;
}

// A plain free waits for the GPU, unless the memory is a pool's. An unmapping waits for nothing, and a free in a stream
// only for the work ahead of it.
bool ended_under(const Process& process, const Object& memory, const Call& sender) {
  if (memory.kind == ObjectKind::mapping) return true;
  const Call* end = call_at(process, memory.ended);
  if (end == nullptr) return false;
  if (!end->find(Role::stream)) return memory.kind == ObjectKind::pool_memory;
  return !process.has_gap_between(sender.start, end->start) && !is_queued_behind(process, sender, *end);
}

bool is_stranded(const Process& process, const PendingTransfer& work, const Object& memory) {
  if (work.graph_launch == nullptr)
    return ended_under(process, memory, *work.call) && !was_captured(process, *work.call);
  if (updates_graphs(process) || belongs_to_graph(process, memory)) return false;
  return memory.ended.time < work.graph_launch->start || ended_under(process, memory, *work.graph_launch);
}

// The memory that the copy was sent to work on, if that had ended by the fault. Memory that ended before the call is
// not it: the address is then the host's own.
const Object* ended_memory(const Failure& fault, const PendingTransfer& work, uint64_t address) {
  const Objects& objects = fault.process->objects();
  const Object* memory = work.graph_launch != nullptr ? objects.memory_at(address, work.graph_launch->start) : nullptr;
  if (memory == nullptr) memory = objects.memory_at(address, work.call->start);
  return memory != nullptr && !is_alive(*memory, fault.time()) ? memory : nullptr;
}

}  // namespace

std::optional<StrandedCopy> stranded_copy(const Failure& fault, const PendingWork& work) {
  if (fault.result != result::kIllegalAddress || dumped_fault(fault)) return std::nullopt;
  const Process& process = *fault.process;
  const std::optional<MmuFault> access = mmu_fault_of(process);
  size_t examined = 0;
  for (const PendingTransfer& pending : work.transfers) {
    for (TransferSide side : decode_transfer(*pending.call).value_or(Transfer()).sides) {
      const Object* memory = ended_memory(fault, pending, side.address);
      if (memory == nullptr || (access && !lies_in(*access, *memory))) continue;
      if (++examined > kMostEndsExamined) return std::nullopt;
      if (!is_stranded(process, pending, *memory)) continue;
      side.pointee = {Pointee::State::freed, side.address, memory, memory->handle, memory->size};
      const bool ended_later = pending.graph_launch == nullptr || is_alive(*memory, pending.graph_launch->start);
      return StrandedCopy{pending, side, access.has_value(),
                          !access && ended_later && has_called(process, {"EventQuery"})};
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace
