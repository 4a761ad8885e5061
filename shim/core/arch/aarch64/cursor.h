// libunwind will not do on this processor. The cache of stacks must see each word that a walk depends on, and nothing
// may be read unchecked, but its local unwinder loads from the stack directly. Before release 1.7 it also stops at a
// function that signs its return address.
#pragma once

#include "shim/base/elf.h"
#include "shim/base/memory.h"
#include "shim/core/arch/aarch64/frame_rules.h"

namespace cudatrace::shim {

using ReadWord = bool (*)(uint64_t where, uint64_t& value);

inline constinit ReadWord read_for_unwinder = nullptr;

inline bool open_unwinder(ReadWord read) {
  read_for_unwinder = read;
  return true;
}

// Nothing of the tables is kept between steps.
inline void forget_unwind_tables() {}

class Cursor {
 public:
  bool start(const ucontext_t& context) {
    code_ = context.uc_mcontext.pc;
    stack_ = context.uc_mcontext.sp;
    take_registers_from(context);
    return true;
  }

  bool step(uint64_t& return_address) {
    if (!step_by_tables() && !step_over_signal()) return false;
    return_address = code_;
    return true;
  }

  bool stack_pointer(uint64_t& value) const {
    value = stack_;
    return true;
  }

 private:
  using Saved = FrameRules::Saved;

  static bool load(uint64_t where, uint64_t& value) { return where != 0 && read_for_unwinder(where, value); }

  static uint64_t place_of(Saved saved, uint64_t cfa, uint64_t before) {
    if (saved.kind == Saved::on_stack) return cfa + saved.offset;
    return saved.kind == Saved::unchanged ? before : 0;
  }

  void take_registers_from(const ucontext_t& context) {
    frame_pointer_at_ = address(&context.uc_mcontext.regs[arch::kFramePointer]);
    link_at_ = address(&context.uc_mcontext.regs[arch::kLinkRegister]);
  }

  // The vDSO's code for the return from a handler has either no rules, or some that skip the interrupted function.
  [[nodiscard]] const ucontext_t* signal_frame() const {
    return code_ % 4 == 0 ? arch::signal_frame_at(code_, stack_, read_safely<uint64_t>) : nullptr;
  }

  bool step_by_tables() {
    const auto rules = FrameProgram::rules_at(loaded_at(code_).unwind_tables(), code_ - 1);
    if (!rules || signal_frame() != nullptr) return false;
    uint64_t cfa = stack_;
    if (rules->cfa_register != FrameRules::kStackPointer &&
        (rules->cfa_register != arch::kFramePointer || !load(frame_pointer_at_, cfa))) {
      return false;
    }
    cfa += rules->cfa_offset;
    uint64_t caller = 0;
    if (!load(place_of(rules->link, cfa, link_at_), caller)) return false;
    code_ = arch::without_signature(caller);
    stack_ = cfa;
    frame_pointer_at_ = place_of(rules->frame_pointer, cfa, frame_pointer_at_);
    link_at_ = 0;
    return true;
  }

  // The interrupted instruction is given as one past its start, since the lookup of a return address goes back by one.
  bool step_over_signal() {
    const ucontext_t* context = signal_frame();
    if (context == nullptr || !load(address(&context->uc_mcontext.pc), code_) ||
        !load(address(&context->uc_mcontext.sp), stack_)) {
      return false;
    }
    ++code_;
    take_registers_from(*context);
    return true;
  }

  uint64_t code_ = 0;
  uint64_t stack_ = 0;
  // These are addresses, or 0, so that a register is read only by a frame that depends on it.
  uint64_t frame_pointer_at_ = 0;
  uint64_t link_at_ = 0;
};

}  // namespace cudatrace::shim
