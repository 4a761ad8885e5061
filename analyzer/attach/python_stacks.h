// The Python frames of another process's threads.
#pragma once

#include <cstdint>
#include <string>

#include "analyzer/attach/address_space.h"
#include "analyzer/symbols/frame.h"
#include "shim/format/python.h"

namespace cudatrace {

class PythonStacks {
 public:
  explicit PythonStacks(const AddressSpace& space);

  // Whether the process has an interpreter whose structures are not known.
  [[nodiscard]] bool is_unsupported() const { return code_type_ != 0 && layout_ == nullptr; }

  // The thread must not move meanwhile. The stack is empty when it runs no Python.
  [[nodiscard]] Stack of_thread(uint64_t thread_pointer) const;

 private:
  using PythonFrame = format::PythonFrame<AddressSpace>;

  [[nodiscard]] Stack of_state(uint64_t thread_state) const;
  [[nodiscard]] Frame describe(const PythonFrame& frame) const;

  const AddressSpace& space_;
  const format::PythonLayout* layout_ = nullptr;
  uint64_t code_type_ = 0;
};

}  // namespace cudatrace
