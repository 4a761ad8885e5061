// A kernel's scalar arguments are the user's data, while its pointers are evidence.
#pragma once

#include <map>
#include <string>
#include <unordered_map>
#include <unordered_set>

#include "analyzer/trace/trace.h"

namespace cudatrace {

// Replaces each word that is no pointer with a stand-in. Equal words get equal stand-ins, so that a retry is still
// seen as one, and no stand-in is null or an address.
class WithheldArguments {
 public:
  explicit WithheldArguments(const Trace& trace);

  bool withholds_any() const { return !stand_ins_.empty(); }
  std::string arguments(Id kernel, Bytes original) const;
  // The shim asks the driver about every word that looks like an address, so this record may repeat a scalar.
  bool reveals_scalar(const format::Pointer& pointer) const;

 private:
  enum class Slot : uint8_t { pointer, untyped };  // any other word is a scalar, or lies in a large struct

  void find_slots(const Kernel& kernel);
  bool is_kept(Id kernel, uint64_t offset, uint64_t word) const;

  const Trace* trace_;
  std::map<std::pair<Id, uint64_t>, Slot> slots_;  // by kernel and offset
  std::map<uint64_t, uint64_t> memory_;            // the begin and end of each stretch that was ever allocated
  std::unordered_set<uint64_t> pointers_;
  std::unordered_map<uint64_t, uint64_t> stand_ins_;
};

}  // namespace cudatrace
