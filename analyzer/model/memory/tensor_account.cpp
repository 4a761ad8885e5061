#include "analyzer/model/memory/tensor_account.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>

#include "analyzer/model/memory/tensors.h"
#include "analyzer/model/process/coverage.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

using TensorPile = std::vector<const Tensor*>;

// Fewer tensors, or tensors from fewer passes, may be those of the current step and the ones around it.
constexpr size_t kFewestInPile = 4;

struct UseMarker {
  TensorUse use;
  std::string_view path;      // any part of it
  std::string_view function;  // empty for any
};

constexpr UseMarker kUseMarkers[] = {
    {TensorUse::weights, "/torch/nn/modules/", "__init__"},
    {TensorUse::weights, "/torch/nn/modules/", "_apply"},
    {TensorUse::weights, "/torch/serialization.py", ""},
    {TensorUse::weights, "/safetensors/", ""},
    {TensorUse::weights, "", "from_pretrained"},
    {TensorUse::optimizer, "/torch/optim/", ""},
};

// The code that torch.compile writes lies outside any package, and is no more the program's for that.
bool is_programs(const Frame& frame) {
  const bool is_generated = contains(frame.file, "/torchinductor_") || frame.file.starts_with("<eval_with_key>");
  return frame.role == FrameRole::program && !is_generated;
}

uint64_t bytes_of(std::span<const Tensor* const> tensors) {
  uint64_t bytes = 0;
  for (const Tensor* tensor : tensors) bytes = capped_sum(bytes, tensor->size);
  return bytes;
}

size_t passes_spanned(const TensorPile& pile) {
  std::set<uint32_t> passes;
  for (const Tensor* tensor : pile) passes.insert(tensor->pass);
  return passes.size();
}

// Its next tensor is not overdue. Time would mislead here, since a first step is far slower than the others.
bool is_still_growing(const TensorPile& pile, uint64_t latest_serial) {
  uint64_t longest_pause = 0;
  for (size_t i = 1; i < pile.size(); ++i)
    longest_pause = std::max(longest_pause, pile[i]->serial - pile[i - 1]->serial);
  return excess(latest_serial, pile.back()->serial) <= capped_product(longest_pause, 2);
}

class TensorAccountant {
 public:
  TensorAccountant(const Process& process, const format::PoolState& state)
      : process_(&process), state_(state), time_(state.call.start), list_(process, time_) {
    for (const Tensor& tensor : list_.all()) {
      if (tensor.device != state.device || tensor.made > time_) continue;
      if (tensor.serial > latest_.serial) latest_ = tensor;
      (is_alive(tensor, time_) ? live_ : freed_by_stack_[tensor.stack]).push_back(&tensor);
      if (holder_of(tensor.stack).use == TensorUse::backward) backward_serials_.insert(tensor.serial);
    }
  }

  TensorAccount finish() && {
    account_.in_tensors = state_.allocated;
    account_.unlisted = excess(state_.allocated, bytes_of(live_));
    gather_holders();
    divide_free_room();
    for (const auto& [line, holder] : lines_) {
      if (holder.count != 0) account_.holders.push_back(holder);
    }
    std::ranges::stable_sort(account_.holders, std::greater(), &TensorHolder::bytes);
    return std::move(account_);
  }

 private:
  using Line = std::tuple<TensorUse, std::string, uint64_t>;

  TensorHolder& holder_of(Id stack) {
    TensorHolder*& holder = by_stack_[stack];
    if (holder != nullptr) return *holder;
    const Frame* frame = line_of_tensors(*process_, stack);
    const TensorUse use = use_of_tensors(*process_, stack);
    const Line line = frame == nullptr      ? Line(use, "", 0)
                      : frame->file.empty() ? Line(use, frame->binary, frame->offset)
                                            : Line(use, frame->file, frame->line);
    holder = &lines_.try_emplace(line, TensorHolder{.use = use}).first->second;
    return *holder;
  }

  void gather_holders() {
    std::map<Id, TensorPile> by_stack;
    for (const Tensor* tensor : live_) by_stack[tensor->stack].push_back(tensor);
    std::vector<TensorPile> piles;
    for (auto& [stack, pile] : by_stack) piles.push_back(std::move(pile));
    std::ranges::stable_sort(piles, std::greater(), [](const TensorPile& pile) { return bytes_of(pile); });
    for (TensorPile& pile : piles) {
      std::ranges::sort(pile, {}, &Tensor::serial);
      add_pile(pile);
    }
  }

  bool backward_ran_between(uint64_t first, uint64_t last) const {
    const auto next = backward_serials_.upper_bound(first);
    return next != backward_serials_.end() && *next < last;
  }

  // The tensors that the same stack made and freed in earlier steps: before this pass, or before a backward pass.
  TensorPile predecessors_of(const Tensor& oldest) {
    TensorPile earlier = freed_by_stack_[oldest.stack];
    std::erase_if(earlier, [&](const Tensor* tensor) {
      return tensor->pass >= oldest.pass && !backward_ran_between(tensor->serial, oldest.serial);
    });
    return earlier;
  }

  // The layers of one forward pass pile up tensors too, and so do those of a model that is being loaded.
  void add_pile(const TensorPile& pile) {
    const Tensor& oldest = *pile.front();
    TensorHolder& holder = holder_of(oldest.stack);
    const uint64_t bytes = bytes_of(pile);
    if (holder.count == 0) holder.stack = oldest.stack;
    holder.bytes = capped_sum(holder.bytes, bytes);
    holder.count += pile.size();
    for (const Tensor* tensor : pile) holder.largest = std::max(holder.largest, tensor->size);
    bool was_cleared_by_backward = false;
    for (const Tensor* tensor : predecessors_of(oldest)) {
      holder.largest_before = std::max(holder.largest_before, tensor->size);
      was_cleared_by_backward = was_cleared_by_backward || backward_ran_between(tensor->serial, oldest.serial);
    }
    const bool outlived_backward = backward_ran_between(oldest.serial, pile.back()->serial);
    const bool is_of_this_step = was_cleared_by_backward && !backward_ran_between(oldest.serial, latest_.serial);
    const size_t passes = passes_spanned(pile);
    const size_t rounds = holder.use == TensorUse::other ? pile.size() : passes;
    if (rounds >= kFewestInPile && !is_of_this_step && is_still_growing(pile, latest_.serial)) {
      account_.kept = capped_sum(account_.kept, bytes);
      holder.kept_bytes = capped_sum(holder.kept_bytes, bytes);
      if (passes >= kFewestInPile) holder.steps = std::max<uint64_t>(holder.steps, passes);
      holder.outlived_backward = holder.outlived_backward || outlived_backward;
      add_growth(holder, pile);
    } else if (holder.use != TensorUse::other && holder.use != TensorUse::forward) {
      account_.in_model = capped_sum(account_.in_model, bytes);
    } else if (holder.use == TensorUse::forward || is_of_this_step ||
               (oldest.pass == latest_.pass && oldest.pass != 0)) {
      account_.in_step = capped_sum(account_.in_step, bytes);
      holder.is_of_step = true;
    }
  }

  static void add_growth(TensorHolder& holder, const TensorPile& pile) {
    const auto bytes_until = [&](uint64_t serial) {
      return bytes_of({pile.begin(), std::ranges::upper_bound(pile, serial, {}, &Tensor::serial)});
    };
    const uint64_t first = pile.front()->serial;
    const Growth before = holder.growth.value_or(Growth{});
    holder.growth = {capped_sum(before.first, bytes_until(first)),
                     capped_sum(before.midway, bytes_until(first + (pile.back()->serial - first) / 2))};
  }

  // With expandable segments each mapped page counts as one.
  std::vector<const Object*> segments() const {
    const PoolStacks pool(*process_);
    std::vector<const Object*> found;
    for (const ObjectKind kind : {ObjectKind::device_memory, ObjectKind::mapping}) {
      for (const Object* object : process_->objects().alive_of_kind(kind, time_)) {
        if (object->device == state_.device && pool.contains(object->created.stack)) found.push_back(object);
      }
    }
    return found;
  }

  void divide_free_room() {
    const std::vector<const Object*> captures = process_->objects().of_kind(ObjectKind::capture);
    uint64_t in_segments = 0;
    for (const Object* segment : segments()) {
      const auto next = std::ranges::upper_bound(captures, segment->created.time, {},
                                                 [](const Object* capture) { return capture->created.time; });
      add_segment(*segment, next != captures.begin() && is_alive(**std::prev(next), segment->created.time));
      in_segments = capped_sum(in_segments, segment->size);
      account_.is_expandable = account_.is_expandable || segment->kind == ObjectKind::mapping;
    }
    // The pool does not say when it gives segments back, so its own figure may be too high.
    const Coverage coverage(*process_);
    const bool saw_all = coverage.all_allocations() && in_segments >= state_.allocated;
    account_.reserved = saw_all ? std::min(state_.reserved, in_segments) : state_.reserved;
    uint64_t free = excess(account_.reserved, account_.in_tensors);
    // A segment that seems empty may hold tensors that are not listed.
    account_.releasable = std::min(excess(account_.releasable, account_.unlisted), free);
    free -= account_.releasable;
    account_.for_graphs = std::min(account_.for_graphs, free);
    account_.stranded = free - account_.for_graphs;
  }

  void add_segment(const Object& segment, bool is_for_graph) {
    const uint64_t end = capped_sum(segment.handle, segment.size);
    const auto end_of = [](const Tensor* tensor) { return capped_sum(tensor->address, tensor->size); };
    auto next = std::ranges::upper_bound(live_, segment.handle, {}, &Tensor::address);
    if (next != live_.begin() && end_of(*std::prev(next)) > segment.handle) --next;
    const Tensor* largest = nullptr;
    uint64_t free = 0;
    uint64_t largest_gap = 0;
    for (uint64_t at = segment.handle; at < end; ++next) {
      const bool is_last = next == live_.end() || (*next)->address >= end;
      const uint64_t gap = excess(is_last ? end : (*next)->address, at);
      free += gap;
      largest_gap = std::max(largest_gap, gap);
      if (is_last) break;
      if (largest == nullptr || (*next)->size > largest->size) largest = *next;
      at = std::max(at, end_of(*next));
    }
    if (is_for_graph) {
      account_.for_graphs = capped_sum(account_.for_graphs, free);
    } else if (largest == nullptr) {
      account_.releasable = capped_sum(account_.releasable, free);
    } else if (free != 0) {
      TensorHolder& holder = holder_of(largest->stack);
      holder.pinned_bytes = capped_sum(holder.pinned_bytes, free);
      account_.largest_gap = std::max(account_.largest_gap, largest_gap);
      ++account_.pinned_segments;
    }
  }

  const Process* process_;
  format::PoolState state_;
  Time time_;
  TensorList list_;
  TensorPile live_;  // by address
  std::unordered_map<Id, TensorPile> freed_by_stack_;
  std::set<uint64_t> backward_serials_;
  Tensor latest_;
  std::map<Line, TensorHolder> lines_;
  std::unordered_map<Id, TensorHolder*> by_stack_;
  TensorAccount account_;
};

}  // namespace

const TensorHolder* TensorAccount::main_keeper() const {
  return kept != 0 ? &*std::ranges::max_element(holders, {}, &TensorHolder::kept_bytes) : nullptr;
}

std::optional<TensorAccount> tensor_account_at(const Process& process, const MemoryState& state) {
  for (const format::PoolState& pool : process.trace().records<format::PoolState>()) {
    if (pool.call.start == state.call.start && pool.call.thread == state.call.thread) {
      return TensorAccountant(process, pool).finish();
    }
  }
  return std::nullopt;
}

const Frame* line_of_tensors(const Process& process, Id stack) {
  const Stack& frames = process.stacks().whole(stack);
  auto frame = std::ranges::find_if(frames, is_programs);
  if (frame == frames.end()) frame = std::ranges::find_if(frames, &Frame::python);
  return frame != frames.end() ? &*frame : nullptr;
}

TensorUse use_of_tensors(const Process& process, Id stack) {
  const Stack& frames = process.stacks().whole(stack);
  const auto is_in = [&](std::string_view function) {
    return std::ranges::any_of(frames, [&](const Frame& frame) { return frame.python && frame.function == function; });
  };
  if (is_in("forward")) return TensorUse::forward;
  // Only the frames below the program's count: an optimizer may call back into the program for a whole step.
  const auto below_program = std::span(frames.begin(), std::ranges::find_if(frames, is_programs));
  for (const Frame& frame : below_program) {
    for (const auto& [use, path, function] : kUseMarkers) {
      if (contains(frame.file, path) && (function.empty() || frame.function == function)) return use;
    }
  }
  // PyTorch runs backward passes on threads of its own.
  const bool is_own_thread =
      !frames.empty() && below_program.size() == frames.size() && std::ranges::none_of(frames, &Frame::python);
  return is_own_thread || is_in("backward") ? TensorUse::backward : TensorUse::other;
}

}  // namespace cudatrace
