#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/memory/memory.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/coverage.h"

namespace cudatrace {

const Cause kCopyNullPointer = add_cause({
    .id = "copy-null-pointer",
    .family = kCopyFamily,
    .title = "A copy was given a null pointer",
    .meaning = "The pointer was never set, or has been cleared. Often a function allocated into its own copy of it.",
    .symptoms = "\"invalid argument\" (1) from a copy or memset.",
    .evidence = "The pointer is null, and no CUDA allocation had failed.",
    .remedy = "Allocate the memory first, and return the pointer from the function that allocates it.",
});

namespace {

// A pointer that a failed allocation left alone holds null, or whatever it held before.
std::optional<Diagnosis> unallocated(const Failure& failure, const Transfer& transfer, const TransferSide& side) {
  std::vector<const Failure*> allocations = ignored_allocations(failure, failure.time);
  const auto asked_for = [](const Failure* allocation) { return request_of(*allocation).value_or(MemoryRequest()); };
  std::erase_if(allocations, [&](const Failure* allocation) {
    return side.declared == TransferSide::Place::host && asked_for(allocation).space == MemoryRequest::Space::device;
  });
  if (allocations.empty()) return std::nullopt;
  const auto same_size =
      std::ranges::find(allocations, transfer.bytes(), [&](const Failure* a) { return asked_for(a).bytes; });
  const bool is_null = side.pointee.is(Pointee::State::null);
  const bool certain = is_null && same_size != allocations.end();
  if (same_size != allocations.end()) std::iter_swap(allocations.begin(), same_size);
  Diagnosis found(kAllocationFailureIgnored, certain ? Confidence::proven : Confidence::likely,
                  "{} failed unchecked, and {} was then given {} as its {}", allocations.front()->name(),
                  failure.name(), is_null ? "a null pointer" : "a pointer to nothing", side.role());
  blame_allocations(found, allocations);
  return found;
}

}  // namespace

std::optional<Diagnosis> copy_with_null(const Failure& failure, const Transfer& transfer) {
  for (const TransferSide& side : transfer.sides) {
    if (!side.pointee.is(Pointee::State::null) && !side.pointee.is(Pointee::State::nothing)) continue;
    if (auto found = unallocated(failure, transfer, side)) return found;
    if (!side.pointee.is(Pointee::State::null)) continue;
    Diagnosis found(kCopyNullPointer, Confidence::proven, "the {} of {} is {}", side.role(), failure.name(),
                    side.address == 0 ? "a null pointer" : describe_pointee(side.pointee));
    if (Coverage(*failure.process).began_before_cuda()) {
      found.because("No failed CUDA allocation explains it, so the pointer was never set, or has been cleared.");
    }
    found.fix(Audience::author,
              "allocate it first; a function that allocates must return the pointer, not set a copy of it");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
