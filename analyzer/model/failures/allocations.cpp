#include "analyzer/model/failures/allocations.h"

#include <ranges>
#include <unordered_map>

#include "analyzer/model/failures/failures.h"
#include "analyzer/model/memory/pointee.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

// The same size from another function, such as managed memory for device memory, is a fallback.
bool fell_back(const Failure& failure) {
  const Call* next = next_allocation(failure);
  if (next == nullptr || next->name() == failure.innermost().name()) return false;
  const bool on_host =
      next->info->kind == ObjectKind::pinned_memory || next->info->kind == ObjectKind::registered_memory;
  return !on_host && next->find(Role::width) == failure.innermost().find(Role::width);
}

struct ArrayRoles {
  Role array, type, x, y, z;
};

constexpr ArrayRoles kArrayRoles[] = {{Role::dst_array, Role::dst_type, Role::dst_x, Role::dst_y, Role::dst_z},
                                      {Role::src_array, Role::src_type, Role::src_x, Role::src_y, Role::src_z}};

}  // namespace

std::vector<const Failure*> unanswered_allocations(const Failure& failure, Time time) {
  constexpr size_t kMostExamined = 64;
  const Process& process = *failure.process;
  std::unordered_map<Id, Time> last_success;
  for (const Object& object : process.trace().objects) {
    Time& last = last_success[object.created.stack];
    if (object.created.time < time && object.kind != ObjectKind::context) last = std::max(last, object.created.time);
  }
  std::vector<const Failure*> found;
  size_t examined = 0;
  for (const Failure& earlier : failures_before(failure) | std::views::reverse) {
    if (earlier.time >= time || earlier.absorbed || earlier.call->effect() != Effect::allocate) continue;
    if (++examined > kMostExamined) break;
    const Id stack = earlier.stack;
    const bool gives_pointer = std::ranges::any_of(earlier.call->info->columns, [](const Column& column) {
      return column.is_output && column.form == Function::kPointer;
    });
    const bool retried = (stack != 0 && last_success[stack] > earlier.time) || fell_back(earlier);
    const bool is_checked =
        !library_entry(process.stacks().whole(stack)).empty() || !pool_owner(process, stack).empty();
    if (gives_pointer && !retried && !is_checked) found.push_back(&earlier);
  }
  return found;
}

const Call* next_allocation(const Failure& failure) {
  constexpr size_t kCallsSearched = 8;
  const auto later = failure.process->calls_between(failure.end + 1, kEndOfTime);
  for (const Call& call : later.first(std::min(later.size(), kCallsSearched))) {
    if (call.thread != failure.thread || !call.is_driver()) continue;
    if (call.effect() == Effect::allocate) return call.failed() ? nullptr : &call;
  }
  return nullptr;
}

uint64_t largest_success_at(const Failure& failure) {
  uint64_t largest = 0;
  for (const Object& object : failure.process->trace().objects) {
    const bool same_place = failure.stack != 0 && object.created.stack == failure.stack;
    if (same_place && object.kind != ObjectKind::context) largest = std::max(largest, object.size);
  }
  return largest;
}

bool ever_allocated(const Process& process) { return !process.trace().allocation_sites.empty(); }

bool has_run_from(const Failure& failure, const ImageRecord& image) {
  return std::ranges::any_of(failure.process->trace().kernels, [&](const auto& entry) {
    return entry.second.image == image.id && entry.second.launched != 0 && entry.second.launched < failure.time;
  });
}

std::vector<ArraySide> array_sides(const Failure& failure) {
  constexpr uint64_t kArrayMemory = 3;
  std::vector<ArraySide> sides;
  if (failure.driver == nullptr) return sides;
  const Call& call = *failure.driver;
  for (const ArrayRoles& roles : kArrayRoles) {
    const Object* array = failure.process->objects().alive(ObjectKind::array, call[roles.array], call.start);
    if (array == nullptr || call.find(roles.type).value_or(kArrayMemory) != kArrayMemory) continue;
    // The record of an array keeps the bytes of a row as its parent, and its rows as its flags.
    const uint64_t row = array->parent;
    const uint64_t rows = array->flags;
    if (row == 0 || rows == 0) continue;
    sides.push_back({array,
                     roles.array == Role::src_array,
                     {call[roles.x], call[roles.y], call[roles.z]},
                     {row, rows, array->size / row / rows}});
  }
  return sides;
}

}  // namespace cudatrace
