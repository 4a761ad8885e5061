#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "analyzer/symbols/frame.h"

namespace cudatrace {

// An executable or library as it was when the trace was recorded.
struct BinaryId {
  std::string path;
  std::string build_id;   // lower-case hex; empty when it has none
  uint64_t size = 0;      // with mtime_ns, stands in for a missing build ID
  uint64_t mtime_ns = 0;  // since the epoch
};

enum class AddressKind {
  return_address,  // of a stack frame: the call is the instruction before it
  exact,
};

// All that has been looked up in one binary, in a form that a bundle can carry.
struct ResolvedBinary {
  BinaryId binary;
  // By instruction address. Only function, file, line and inlined are set.
  std::map<uint64_t, Stack> frames;
  std::map<uint64_t, FunctionSymbol> functions;
};

// Turns addresses, in a binary's own address space, into functions and lines. It opens a binary at its first
// use, never reads one that has changed since the trace, and never uses the network. Not thread-safe.
class Symbolizer {
 public:
  // The folders are searched, in any layout, for files with a binary's build ID.
  explicit Symbolizer(std::vector<std::string> symbol_folders = {});
  Symbolizer(const Symbolizer&) = delete;
  Symbolizer& operator=(const Symbolizer&) = delete;
  ~Symbolizer();

  // At least one frame, the innermost inlined one first, each with its role.
  Stack resolve(const BinaryId& binary, uint64_t address, AddressKind kind = AddressKind::return_address);

  FunctionSymbol function_at(const BinaryId& binary, uint64_t address);

  // Seeded answers stand, unless a file in the symbol folders knows more.
  void seed(const std::vector<ResolvedBinary>& resolved);
  [[nodiscard]] std::vector<ResolvedBinary> resolved() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace cudatrace
