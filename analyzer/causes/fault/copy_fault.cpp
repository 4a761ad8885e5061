#include "analyzer/causes/fault/copy_fault.h"

#include <algorithm>

#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/error_codes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/host/xid.h"
#include "analyzer/model/process/calls.h"
#include "analyzer/model/work/core_dump.h"
#include "analyzer/model/work/graphs.h"
#include "analyzer/model/work/work_graph.h"

namespace cudatrace {
namespace {

// Each of these costs a walk through the calls.
constexpr size_t kMostEndsExamined = 256;

bool lies_in(const MmuFault& access, const Object& memory) {
  constexpr uint64_t kPageSize = 4096;
  return covers(memory, access.page) || memory.handle - access.page < kPageSize;
}

// A plain free waits for the GPU, unless the memory is a pool's. An unmapping waits for nothing, and a free in a stream
// only for the work ahead of it.
bool may_end_before(const Process& process, const Object& memory, const Call& sender) {
  if (memory.kind == ObjectKind::mapping) return true;
  const Call* end = process.trace().call_at({memory.ended.time, memory.ended.thread});
  if (end == nullptr) return false;
  if (!end->find(Role::stream)) return memory.kind == ObjectKind::pool_memory;
  return work_of(process).before(sender, *end) == Order::no;
}

bool is_dangling(const Process& process, const PendingTransfer& work, const Object& memory) {
  if (work.graph_launch == nullptr)
    return may_end_before(process, memory, *work.call) && !work_of(process).may_be_captured(*work.call);
  if (updates_graphs(process) || belongs_to_graph(process, memory)) return false;
  return memory.ended.time < work.graph_launch->start || may_end_before(process, memory, *work.graph_launch);
}

// The memory that the copy was sent to work on, if that had ended by the fault. Memory that ended before the call is
// not it: the address is then the host's own.
const Object* ended_memory(const Failure& fault, const PendingTransfer& work, uint64_t address) {
  const Regions& regions = regions_of(*fault.process);
  const Object* memory = work.graph_launch != nullptr ? regions.live_at(address, work.graph_launch->start) : nullptr;
  if (memory == nullptr) memory = regions.live_at(address, work.call->start);
  return memory != nullptr && !is_alive(*memory, fault.time) ? memory : nullptr;
}

std::string what_happened(const Process& process, const DanglingCopy& copy) {
  return fmt::format("{} released the {} of {} before {}", process.name_of(copy.side.pointee.object->ended),
                     copy.side.role(), process.name_of(*copy.work.call),
                     copy.work.graph_launch != nullptr ? "its graph had run" : "the GPU had finished with it");
}

std::string_view remedy(const DanglingCopy& copy) {
  if (copy.work.graph_launch != nullptr) {
    return "keep the memory until the graph's last launch has finished; a graph keeps the pointers that it was built "
           "with";
  }
  return copy.side.pointee.object->kind == ObjectKind::mapping
             ? "wait for that stream (cudaStreamSynchronize) before unmapping the memory"
             : "free the memory with cudaFreeAsync in the same stream, or wait for that stream first";
}

}  // namespace

Diagnosis copy_used_after_free(const Failure& fault, const DanglingCopy& copy, bool is_sole_cause) {
  const Process& process = *fault.process;
  Diagnosis found = use_after_free(copy.side.pointee, is_sole_cause, what_happened(process, copy));
  found.stack = process.stack(copy.work.call->stack);
  found.subject = process.name_of(*copy.work.call);
  found.call = fmt::format("the work of {} -> {}", found.subject, error_label(ErrorApi::runtime, fault.result.code));
  if (copy.work.graph_launch != nullptr) {
    found.because("It ran as part of a graph, launched from").stack = process.stack(copy.work.graph_launch->stack);
  }
  add_history(found, process, copy.side.pointee);
  if (copy.holds_faulting_page) found.because("The system's log shows that the GPU faulted on a page of that memory.");
  found.because("Copies run in the background, so the error came back later, from an innocent {}", fault.name()).stack =
      process.stack(fault.stack);
  found.fix(Audience::author, "{}", remedy(copy));
  return found;
}

void add_rival_copy(Diagnosis& found, const Process& process, const DanglingCopy& copy) {
  found.because("A copy may have faulted instead, if {}. It was issued", what_happened(process, copy)).stack =
      process.stack(copy.work.call->stack);
}

std::optional<DanglingCopy> dangling_copy(const Failure& fault, const PendingWork& work) {
  if (fault.result != result::kIllegalAddress || dumped_fault(fault)) return std::nullopt;
  const Process& process = *fault.process;
  const std::optional<MmuFault> access = mmu_fault_of(process);
  size_t examined = 0;
  for (const PendingTransfer& pending : work.transfers) {
    for (TransferSide side : decode_transfer(*pending.call).value_or(Transfer()).sides) {
      const Object* memory = ended_memory(fault, pending, side.address);
      if (memory == nullptr || (access && !lies_in(*access, *memory))) continue;
      if (++examined > kMostEndsExamined) return std::nullopt;
      if (!is_dangling(process, pending, *memory)) continue;
      side.pointee = {Pointee::State::freed, side.address, memory};
      const bool ended_later = pending.graph_launch == nullptr || is_alive(*memory, pending.graph_launch->start);
      return DanglingCopy{pending, side, access.has_value(),
                          !access && ended_later && has_called(process, {"EventQuery"})};
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace
