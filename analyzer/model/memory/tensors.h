// What PyTorch's pool told the shim: the tensors in it, and the requests that it refused.
#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "analyzer/model/process/failure.h"
#include "shim/format/tensors.h"

namespace cudatrace {

using format::Tensor;

inline bool is_alive(const Tensor& tensor, Time time) {
  return tensor.made <= time && (tensor.freed == 0 || tensor.freed >= time);
}

// The first list of tensors that the shim wrote at or after a failure. It holds the live and the most recently freed.
class TensorList {
 public:
  TensorList(const Process& process, Time failure);

  const std::vector<Tensor>& all() const { return tensors_; }  // by address
  // It holds every tensor that was alive at that time.
  bool is_whole_at(Time time) const { return is_whole_ && time > whole_since_; }
  // The last tensor that had covered the address by that time, alive or not.
  const Tensor* latest_at(uint64_t address, Time time) const;

 private:
  std::vector<Tensor> tensors_;
  std::vector<uint64_t> reach_;  // the highest end of a tensor up to each index
  Time whole_since_ = 0;
  bool is_whole_ = false;
};

// The pools that the shim followed, one for each GPU.
std::vector<format::TensorPool> tensor_pools(const Process& process);

// The allocator of a followed pool made the call with that stack.
class PoolStacks {
 public:
  explicit PoolStacks(const Process& process);

  bool contains(Id stack) const;
  // The pool met that failure while it tried to serve the request that it then refused.
  bool led_to(const Failure& failure, const format::PoolRefusal& refusal) const;

 private:
  const Process* process_;
  Id allocator_ = 0;
  mutable std::unordered_map<Id, bool> known_;
};

// The refusal that this failure is, or led to. Nothing when the pool made room and tried again with success.
std::optional<format::PoolRefusal> refusal_behind(const Failure& failure);

}  // namespace cudatrace
