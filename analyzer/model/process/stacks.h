// Recorded addresses as frames. Nothing is looked up until it is asked for.
#pragma once

#include <unordered_map>

#include "analyzer/symbols/symbolizer.h"
#include "analyzer/trace/trace.h"

namespace cudatrace {

BinaryId identity_of(const Binary& binary);

// The native frames that lie inside the interpreter's, and then the Python frames in place of the rest.
Stack with_python_frames(Stack native, const Stack& python);

class Stacks {
 public:
  Stacks(const Trace& trace, Symbolizer& symbolizer) : trace_(&trace), symbolizer_(&symbolizer) {}

  // Every frame: the native ones, then in place of the interpreter's the Python ones.
  const Stack& whole(Id stack) const;
  // What a finding shows: without CUDA's own frames, or the start-up code.
  Stack shown(Id stack) const;

  // A hash of its place_of(), for which no symbols are read.
  uint64_t fingerprint(Id stack) const;
  Symbolizer& symbolizer() const { return *symbolizer_; }

  bool is_in_exit(Id stack) const;
  // The binaries of its native frames, innermost first, with no repeats in a row. This reads no symbols.
  std::vector<const Binary*> binaries(Id stack) const;

  Stack frames_at(format::Location location, AddressKind kind = AddressKind::return_address) const;
  FunctionSymbol function_at(format::Location location) const;

 private:
  std::vector<const StackRecord*> parts(Id stack) const;
  std::vector<uint64_t> words(Id stack) const;
  Frame python_frame(uint64_t word) const;

  const Trace* trace_;
  Symbolizer* symbolizer_;
  mutable std::unordered_map<Id, Stack> resolved_;
};

}  // namespace cudatrace
