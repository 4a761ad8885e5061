#include "analyzer/model/memory/tensors.h"

#include <algorithm>

#include "analyzer/support/saturating.h"

namespace cudatrace {

TensorList::TensorList(const Process& process, Time failure) {
  const auto lists = process.trace().records<format::TensorList>();
  const WithItems<format::TensorList>* first = nullptr;
  for (const auto& list : lists) {
    if (list.time != 0 && list.time >= failure && (first == nullptr || list.time < first->time)) first = &list;
  }
  if (first == nullptr) return;
  const Bytes bytes = first->items.text(ItemType::words);
  const uint64_t count = std::min<uint64_t>(first->count, bytes.size() / sizeof(Tensor));
  for (uint64_t i = 0; i < count; ++i) tensors_.push_back(read_at<Tensor>(bytes, i * sizeof(Tensor)));
  std::ranges::sort(tensors_, {}, [](const Tensor& tensor) { return std::pair(tensor.address, tensor.serial); });
  for (const Tensor& tensor : tensors_) {
    reach_.push_back(std::max(reach_.empty() ? 0 : reach_.back(), capped_sum(tensor.address, tensor.size)));
  }
  whole_since_ = first->whole_since;
  is_whole_ = first->unlisted_bytes == 0 && count == first->count;
}

const Tensor* TensorList::latest_at(uint64_t address, Time time) const {
  const Tensor* latest = nullptr;
  size_t index = std::ranges::upper_bound(tensors_, address, {}, &Tensor::address) - tensors_.begin();
  while (index-- > 0 && reach_[index] > address) {
    const Tensor& tensor = tensors_[index];
    const bool covers = address - tensor.address < tensor.size && tensor.made <= time;
    if (covers && (latest == nullptr || tensor.serial > latest->serial)) latest = &tensor;
  }
  return latest;
}

std::vector<format::TensorPool> tensor_pools(const Process& process) {
  std::vector<format::TensorPool> pools;
  for (const auto& pool : process.trace().records<format::TensorPool>()) {
    pools.push_back(pool);
    pools.back().period_count = std::min<uint64_t>(pool.period_count, pool.periods.size());
  }
  return pools;
}

PoolStacks::PoolStacks(const Process& process) : process_(&process) {
  if (const auto pools = tensor_pools(process); !pools.empty()) allocator_ = pools.front().binary;
}

bool PoolStacks::contains(Id stack) const {
  if (allocator_ == 0) return false;
  const auto [entry, fresh] = known_.try_emplace(stack);
  if (fresh) entry->second = std::ranges::count(process_->stacks().binaries(stack), allocator_, &Binary::id) != 0;
  return entry->second;
}

bool PoolStacks::led_to(const Failure& failure, const format::PoolRefusal& refusal) const {
  return failure.thread == refusal.call.thread && failure.time > refusal.since && failure.time <= refusal.call.start &&
         failure.has_result(result::kOutOfMemory) && contains(failure.stack);
}

std::optional<format::PoolRefusal> refusal_behind(const Failure& failure) {
  const PoolStacks pool(*failure.process);
  for (const format::PoolRefusal& refusal : failure.trace().records<format::PoolRefusal>()) {
    const bool is_itself = refusal.call.start == failure.time && refusal.call.thread == failure.thread;
    if (is_itself || pool.led_to(failure, refusal)) return refusal;
  }
  return std::nullopt;
}

}  // namespace cudatrace
