#include <string>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace::machine {
namespace {

constexpr int kWord = sizeof(uint64_t);

// The operand of `sub $size, %rsp`. Compilers mix other instructions into a prologue, so it is searched for.
uint64_t size_of_locals(const AddressSpace& space, uint64_t after_frame_pointer) {
  constexpr size_t kLongestPrologue = 64;
  const std::string code = space.read(after_frame_pointer, kLongestPrologue);
  const size_t narrow = code.find("\x48\x83\xec");
  const size_t wide = code.find("\x48\x81\xec");
  if (narrow < wide) return space.field<uint8_t>(after_frame_pointer + narrow, 3);
  return wide != std::string::npos ? space.field<uint32_t>(after_frame_pointer + wide, 3) : 0;
}

// The address that is named by the last four bytes of the instruction that ends at `end`.
uint64_t relative_operand(const AddressSpace& space, uint64_t end) { return end + space.field<int32_t>(end, -4); }

// An entry of the procedure linkage table is `jmp *slot(%rip)`, perhaps after `endbr64` and a `bnd` prefix.
uint64_t through_linkage_table(const AddressSpace& space, uint64_t function) {
  uint64_t at = function;
  if (space.read(at, 4) == "\xf3\x0f\x1e\xfa") at += 4;
  if (space.read(at, 1) == "\xf2") ++at;
  return space.read(at, 2) == "\xff\x25" ? space.field<uint64_t>(relative_operand(space, at + 6), 0) : function;
}

}  // namespace

// Going back through a function's rules leads past its body and its early returns to the one after `push %rbp`.
std::optional<Prologue> prologue_of(const AddressSpace& space, uint64_t instruction) {
  constexpr int kMostRules = 256;
  const std::optional<FrameRule> body = space.rule_at(instruction);
  std::optional<FrameRule> rule = body;
  for (int count = 0; rule && count < kMostRules; ++count) {
    const std::optional<FrameRule> before = space.rule_at(rule->begin - 1);
    if (before && rule->base_register == kDwarfStackPointer && rule->base_offset == 2 * kWord) {
      const uint64_t size = body->saved_bytes - 2 * kWord + size_of_locals(space, rule->end);
      return Prologue{before->begin, size + size % (2 * kWord)};
    }
    rule = before;
  }
  return std::nullopt;
}

uint64_t without_signature(uint64_t word) { return word; }

// Every function here has its return address on the stack.
std::vector<uint64_t> callers_of_leaf(const AddressSpace& /*space*/, uint64_t /*stack_pointer*/) { return {}; }

std::optional<uint64_t> callee_before(const AddressSpace& space, uint64_t address) {
  const auto byte = [&](int back) { return space.field<uint8_t>(address, -back); };
  if (byte(5) == 0xe8 && space.file_at(relative_operand(space, address))) {
    return through_linkage_table(space, relative_operand(space, address));
  }
  if (byte(6) == 0xff && byte(5) == 0x15) return space.field<uint64_t>(relative_operand(space, address), 0);
  for (const int length : {2, 3, 4, 6, 7}) {
    if (byte(length) == 0xff && (byte(length - 1) >> 3 & 7) == 2) return 0;
  }
  return std::nullopt;
}

}  // namespace cudatrace::machine
