// What an address pointed to, from the trace's objects and from what the driver said after a failure.
#pragma once

#include <optional>
#include <unordered_map>

#include "analyzer/model/memory/tensors.h"
#include "analyzer/model/process/failure.h"

namespace cudatrace {

struct Pointee {
  enum class State : uint8_t {
    unknown,   // no object covers it, and nobody was asked
    null,      // or a small offset from null
    live,      // in memory that CUDA allocated or registered
    freed,     // in such memory that had ended, and in none that was alive
    reserved,  // in a reservation with nothing mapped there
    host,      // ordinary memory of the process
    nothing,   // neither CUDA's nor readable by the host
  };

  State state = State::unknown;
  uint64_t address = 0;
  const Object* object = nullptr;  // null for live memory that only the driver knew
  uint64_t begin = 0;              // of live or freed memory
  uint64_t size = 0;               // 0 when unknown. Mappings that adjoin count as one
  bool pinned = false;             // host memory that CUDA allocated or registered
  bool host_readable = false;      // so a freed address has since become ordinary memory
  bool certain = false;            // no dropped record could change `state`
  // After a fault, the tensor of PyTorch's pool that was there; `begin` and `size` are then its own.
  std::optional<Tensor> tensor;
  std::optional<Tensor> freed_tensor;  // or else the last that had been there

  bool is(State wanted) const { return state == wanted; }
  uint64_t offset() const { return address - begin; }
};

// Answers for the pointers of one failure: its own arguments, or for a fault those of the launches before it.
class Pointees {
 public:
  explicit Pointees(const Failure& failure);

  Pointee at(uint64_t address, Time time) const;

 private:
  Pointee in_tensor(Pointee segment, Time time) const;

  const Process* process_;
  std::optional<TensorList> tensors_;
  std::unordered_map<uint64_t, const format::Pointer*> answers_;
};

// The live device memory that ends nearest below an address.
const Object* memory_below(const Process& process, uint64_t address, Time time);

// "PyTorch", when that stack allocates for a framework's own pool, which hands out pieces unseen. Otherwise empty.
std::string pool_owner(const Process& process, Id stack);

}  // namespace cudatrace
