#include "analyzer/causes/memory/pool_text.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/memory/memory_limits.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kOomFragmentation = add_cause({
    .id = "oom-fragmentation",
    .family = kMemoryFamily,
    .title = "PyTorch's pool has enough free memory, but only in pieces",
    .meaning = "PyTorch cuts tensors from large segments, and can give a segment back only when no tensor is left in "
               "it. A few small survivors can so keep most of a GPU both idle and taken.",
    .symptoms = "\"CUDA out of memory\", with much that is \"reserved by PyTorch but unallocated\".",
    .evidence = "The gaps between live tensors would hold the request, and are a tenth of the pool or more. The report "
                "names the lines whose tensors pin those segments.",
    .remedy = "Turn on expandable segments, or make long-lived tensors before the large temporary ones.",
    .codes = {"CUDA_ERROR_OUT_OF_MEMORY"},
});

namespace {

// Every full pool has some gaps. Each of these divides what the pool has reserved.
constexpr uint64_t kFragmentedShare = 10;
constexpr uint64_t kBadlyFragmentedShare = 4;
constexpr size_t kPinsShown = 3;

void add_pins(Diagnosis& found, const Shortage& shortage) {
  const TensorAccount& pool = *shortage.account.tensors;
  std::vector<TensorHolder> pins = pool.holders;
  std::ranges::stable_sort(pins, std::greater(), &TensorHolder::pinned_bytes);
  std::erase_if(pins, [&](const TensorHolder& pin) { return pin.pinned_bytes <= pool.stranded / kFragmentedShare; });
  found.because("The gaps lie in {}, and the largest has {}.",
                counted(pool.pinned_segments, pool.is_expandable ? "page" : "segment"),
                readable_size(pool.largest_gap));
  if (pool.largest_gap >= shortage.bytes_wanted() && shortage.request->is_tensor) {
    found.because("That would be enough, but a segment serves only one stream and one class of sizes.");
  }
  for (const TensorHolder& pin : std::span(pins).first(std::min(pins.size(), kPinsShown))) {
    found
        .because("{} of it is pinned by tensors from {}", readable_size(pin.pinned_bytes),
                 tensor_place(*shortage.failure.process, pin.stack))
        .stack = shortage.failure.process->stack(pin.stack);
  }
}

}  // namespace

std::optional<Diagnosis> fragmentation(const Shortage& shortage) {
  const MemoryAccount& account = shortage.account;
  if (!shortage.gpu_is_full() || !shortage.request || !account.tensors || !account.free) return std::nullopt;
  const TensorAccount& pool = *account.tensors;
  const bool would_fit = capped_sum(pool.stranded, *account.free) >= shortage.bytes_wanted();
  const bool stands_out = pool.stranded > std::max(pool.reserved, account.own) / kFragmentedShare;
  if (!would_fit || !stands_out || pool.kept > pool.stranded) return std::nullopt;
  const bool decides = pool.stranded >= account.own / kBadlyFragmentedShare;
  Diagnosis found(kOomFragmentation, decides ? Confidence::proven : Confidence::likely,
                  "{}: {} of PyTorch's pool is free, but only in gaps between {} of live tensors",
                  shortage.failed_request(), readable_size(pool.stranded), readable_size(pool.in_tensors));
  found.subject = "fragmentation";
  add_account(found, shortage.failure, account);
  add_pins(found, shortage);
  found.fact("stranded_bytes", pool.stranded);
  if (!pool.is_expandable) {
    const Process& process = *shortage.failure.process;
    const std::string setting = torch_settings_with(process, "expandable_segments:True", shortage.failure.time);
    found.fix(Audience::anyone, "turn on expandable_segments, with which PyTorch can give the gaps back").command =
        setting + " " + command_line(process);
  }
  found.fix(Audience::author, "make the tensors that live long before the large temporary ones, or in one piece");
  if (!decides) advise_on_tensors(found, shortage);
  return found;
}

}  // namespace cudatrace
