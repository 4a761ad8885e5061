// What is needed to read the stack of a sleeping thread.
#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace::machine {
namespace {

// Empty unless the records lead upwards, each with the return address of a call, to the null that ends a thread's.
std::vector<uint64_t> follow_records(const AddressSpace& space, uint64_t record) {
  std::vector<uint64_t> callers;
  while (callers.size() + 1 < AddressSpace::kMostFrames) {
    const auto [next, word] = space.field<std::array<uint64_t, 2>>(record, 0);
    const uint64_t caller = without_signature(word);
    if (!space.file_at(caller) || !callee_before(space, caller) || (next != 0 && next <= record)) return {};
    callers.push_back(caller);
    if (next == 0) break;
    record = next;
  }
  return callers;
}

}  // namespace

// The instruction is xpaclri, which a processor that cannot sign takes for a hint.
uint64_t without_signature(uint64_t word) {
  register uint64_t link asm("x30") = word;
  asm("hint 7" : "+r"(link));
  return link;
}

// A function that uses its frame pointer has saved it, so none has to be searched for by its prologue.
std::optional<Prologue> prologue_of(const AddressSpace& /*space*/, uint64_t /*instruction*/) { return std::nullopt; }

std::optional<uint64_t> callee_before(const AddressSpace& space, uint64_t address) {
  const auto instruction = space.field<uint32_t>(address, -4);
  const bool is_bl = instruction >> 26 == 0x25;
  const bool is_blr = (instruction & 0xfffffc1f) == 0xd63f0000;
  if (address % 4 != 0 || !(is_bl || is_blr)) return std::nullopt;
  return is_bl ? address - 4 + (static_cast<int32_t>(instruction << 6) >> 4) : 0;
}

// g++ puts a frame's record at its bottom, so that of the leaf's caller is where the stack pointer is. Anything higher
// might be left from a call that has returned. The caller itself goes unnamed.
std::vector<uint64_t> callers_of_leaf(const AddressSpace& space, uint64_t stack_pointer) {
  return follow_records(space, stack_pointer);
}

}  // namespace cudatrace::machine
