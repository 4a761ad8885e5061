#include <array>

#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/coverage.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {

const Cause kCopyOutOfBounds = add_cause({
    .id = "copy-out-of-bounds",
    .family = kCopyFamily,
    .title = "A copy runs past the end of its allocation",
    .meaning = "The range to copy or set begins in an allocation and ends outside it. Bytes and elements may have been "
               "confused.",
    .symptoms = "\"invalid argument\" (1) from a copy or memset.",
    .evidence = "The range against the allocation, with the stack that made it.",
    .remedy = "Make the count and the offset agree with the allocated size, all in bytes.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "CUBLAS_STATUS_MAPPING_ERROR"},
    .is_absurd_number = true,
});

const Cause kCopyPastPinnedRange = add_cause({
    .id = "copy-past-pinned-range",
    .family = kCopyFamily,
    .title = "A copy runs past the end of pinned memory",
    .meaning = "The host side of a copy must be wholly inside one pinned range or wholly outside any.",
    .symptoms = "\"invalid argument\" (1) from a copy between valid buffers.",
    .evidence = "The host range against the registration, with the stack that made it.",
    .remedy = "Register the whole buffer, or split the copy. Unregister memory before freeing it.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace {

// The variables that the `symbol` of a runtime call may be. One, where the trace shows the runtime looking it up.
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

// The live device memory that starts nearest below an address.
const Object* memory_below(const Process& process, uint64_t address, Time time) {
  const Object* nearest = nullptr;
  for (const Object& object : process.trace().objects) {
    if (!is_addressable(object.kind) || is_pinned(object.kind) || !is_alive(object, time) || object.handle > address)
      continue;
    if (nearest == nullptr || object.handle > nearest->handle) nearest = &object;
  }
  return nearest;
}

std::string at_offset(uint64_t offset) { return offset != 0 ? fmt::format(" at offset {}", offset) : ""; }

std::string_view verb_of(const Transfer& transfer, const TransferSide& side) {
  return transfer.is_set ? "sets" : side.is_source ? "reads" : "writes";
}

// An earlier allocation at the same address, which the range would have fitted.
const Object* larger_predecessor(const Failure& failure, const TransferSide& side) {
  for (const Object* older : regions_of(*failure.process).history_at(side.address, failure.time)) {
    if (is_alive(*older, failure.time) || !is_addressable(older->kind)) continue;
    return older->handle == side.address && side.span <= older->size ? older : nullptr;
  }
  return nullptr;
}

void explain_span(Diagnosis& found, const Transfer& transfer, const TransferSide& side) {
  const uint64_t size = side.pointee.size;
  if (static_cast<int64_t>(transfer.width) < 0) {
    found.because("Read as a signed number the count is {}, so it has probably overflowed.",
                  static_cast<int64_t>(transfer.width));
  } else if (transfer.pitched) {
    found.because("The range is {} rows of {} bytes, {} bytes apart.", capped_product(transfer.height, transfer.depth),
                  transfer.width, side.pitch);
    const uint64_t pitch = side.pointee.object != nullptr ? pitch_of(*side.pointee.object) : 0;
    if (pitch != 0 && pitch != side.pitch) found.because("The memory was allocated with a pitch of {} bytes.", pitch);
  } else if (const uint64_t ratio = side.span / size;
             side.span % size == 0 && (ratio == sizeof(float) || ratio == sizeof(double))) {
    found.because("That is exactly {} times the size, so a count of elements may have been taken for one of bytes.",
                  ratio);
  }
}

}  // namespace

std::optional<Diagnosis> copy_overrun(const Failure& failure, const Transfer& transfer) {
  const auto side = std::ranges::max_element(transfer.sides, {}, [](const TransferSide& candidate) {
    return std::pair(candidate.pointee.flaw() == Pointee::Flaw::overrun, !candidate.pointee.pinned);
  });
  if (side == transfer.sides.end() || side->pointee.flaw() != Pointee::Flaw::overrun) return std::nullopt;
  const Pointee& pointee = side->pointee;
  const Object* predecessor = larger_predecessor(failure, *side);
  Diagnosis found(pointee.pinned ? kCopyPastPinnedRange : kCopyOutOfBounds,
                  predecessor != nullptr ? Confidence::likely : Confidence::proven,
                  "{} {} {}{}, but its {} has only {}{}", failure.name(), verb_of(transfer, *side),
                  exact_size(side->span), at_offset(pointee.offset()), side->role(), exact_size(pointee.size),
                  pointee.pinned ? " pinned" : "");
  explain_span(found, transfer, *side);
  add_history(found, *failure.process, pointee);
  if (predecessor != nullptr) {
    add_moment(found, *failure.process,
               fmt::format("The pointer or the count may be stale: this address held {} until they were freed",
                           exact_size(predecessor->size)),
               predecessor->ended);
  }
  found.fact("range_bytes", side->span);
  const bool registered = pointee.object != nullptr && pointee.object->kind == ObjectKind::registered_memory;
  if (registered) {
    found.fix(Audience::author,
              "register the whole buffer, with its size in bytes; unregister a buffer before freeing it");
  } else {
    found.fix(Audience::author, "allocate at least {}, or correct the count and the offset; all three are in bytes",
              exact_size(capped_sum(pointee.offset(), side->span)));
  }
  return found;
}

// An offset in bytes that is added to a typed pointer lands up to 16 times too far.
std::optional<Diagnosis> copy_beyond_allocation(const Failure& failure, const Transfer& transfer) {
  constexpr uint64_t kWidestElement = 16;
  for (const TransferSide& side : transfer.sides) {
    if (!side.pointee.is(Pointee::State::nothing) || !Coverage(*failure.process).all_allocations()) continue;
    const Object* below = memory_below(*failure.process, side.address, failure.time);
    if (below == nullptr || side.address - below->handle >= capped_product(below->size, kWidestElement)) continue;
    Diagnosis found(kCopyOutOfBounds, Confidence::likely, "{} {} {} at offset {} of an allocation that has only {}",
                    failure.name(), verb_of(transfer, side), exact_size(side.span), side.address - below->handle,
                    exact_size(below->size));
    found.because("The {} is in no allocation. This one is the nearest before it.", side.role());
    add_history(found, *failure.process, {Pointee::State::live, side.address, below});
    found.fix(Audience::author, "check the offset: adding to a typed pointer counts elements, not bytes");
    return found;
  }
  return std::nullopt;
}

std::optional<Diagnosis> copy_past_symbol(const Failure& failure, const Transfer& transfer) {
  const std::vector<const Object*> variables = symbol_candidates(failure);
  if (variables.empty()) return std::nullopt;
  const uint64_t size = std::ranges::max(variables, {}, &Object::size)->size;
  const uint64_t offset = (*failure.call)[Role::offset];
  if (capped_sum(offset, transfer.bytes()) <= size) return std::nullopt;
  const bool known = variables.size() == 1 && variables.front()->created.time >= failure.time;
  Diagnosis found(kCopyOutOfBounds, known ? Confidence::proven : Confidence::likely,
                  "{} copies {} at offset {}, but its __device__ variable has {} {}", failure.name(),
                  exact_size(transfer.bytes()), offset, variables.size() == 1 ? "only" : "at most", exact_size(size));
  found.fact("range_bytes", transfer.bytes()).fact("allocation_bytes", size);
  found.fix(Audience::author,
            "copy no more than sizeof the variable; if it is a pointer, copy to the memory that it points to");
  return found;
}

std::optional<Diagnosis> copy_past_array(const Failure& failure, const Transfer& transfer) {
  constexpr std::array<std::string_view, 3> kUnits = {"bytes a row", "rows", "slices"};
  const std::array counts = {transfer.width, transfer.height, transfer.depth};
  for (const auto& [handle, is_source, first] : transfer.arrays) {
    const Object* array = failure.process->objects().alive(ObjectKind::array, handle, failure.innermost().start);
    // The record of an array keeps its rows as its flags.
    if (array == nullptr || row_bytes_of(*array) == 0 || array->flags == 0) continue;
    const std::array shape = {row_bytes_of(*array), array->flags, array->size / row_bytes_of(*array) / array->flags};
    for (size_t axis = 0; axis < counts.size(); ++axis) {
      if (capped_sum(first[axis], counts[axis]) <= shape[axis]) continue;
      Diagnosis found(kCopyOutOfBounds, Confidence::proven, "{} copies {} {}{}, but its {} array has only {}",
                      failure.name(), counts[axis], kUnits[axis], at_offset(first[axis]),
                      is_source ? "source" : "destination", shape[axis]);
      add_moment(found, *failure.process,
                 fmt::format("That array, of {} bytes x {} x {}, was allocated", shape[0], shape[1], shape[2]),
                 array->created);
      found.fact("range_bytes", transfer.bytes()).fact("allocation_bytes", array->size);
      found.fix(Audience::author,
                "make the copy fit the array; an array is allocated in elements, as is an extent of cudaMemcpy3D, but "
                "other widths are in bytes");
      return found;
    }
  }
  return std::nullopt;
}

}  // namespace cudatrace
