#include <elf.h>
#include <sys/ptrace.h>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"
#include "analyzer/attach/ptrace.h"

namespace cudatrace::machine {

const int kThreadBlockSize = 2304;
const int kDwarfStackPointer = 7;
const int kDwarfFramePointer = 6;

bool read_registers(pid_t thread, bool /*is_at_call*/, Registers& registers) {
  return transfer_register_set(PTRACE_GETREGSET, thread, NT_PRSTATUS, registers) != 0;
}

bool write_registers(pid_t thread, Registers& registers, const Registers& wanted, bool /*has_handler_to_run*/) {
  registers = wanted;
  return transfer_register_set(PTRACE_SETREGSET, thread, NT_PRSTATUS, registers) != 0;
}

void check_that_stops_are_harmless() {}

bool settle(const AddressSpace& /*space*/, Tracee& /*thread*/, bool was_interrupted) { return was_interrupted; }

bool runs_native_code(const Registers& registers) {
  constexpr uint64_t kLongModeSegment = 0x33;
  return registers.cs == kLongModeSegment;
}

uint64_t thread_pointer(const AddressSpace& /*space*/, const Registers& registers) { return registers.fs_base; }

// The ABI has the block's first word point to the block, and glibc repeats that in the third.
bool is_thread_pointer(const AddressSpace& space, uint64_t address) {
  const auto words = space.field<std::array<uint64_t, 3>>(address, 0);
  return address != 0 && words[0] == address && words[2] == address;
}

std::optional<SystemCall> system_call(const Registers& r) {
  const auto number = static_cast<long>(r.orig_rax);
  if (number < 0) return std::nullopt;
  return SystemCall{number, {r.rdi, r.rsi, r.rdx, r.r10, r.r8, r.r9}, static_cast<long>(r.rax)};
}

Registers with_system_call(Registers r, const SystemCall& call) {
  r.orig_rax = call.number;
  r.rax = call.result;
  const uint64_t* argument = call.arguments.data();
  for (auto* place : {&r.rdi, &r.rsi, &r.rdx, &r.r10, &r.r8, &r.r9}) *place = *argument++;
  return r;
}

Registers about_to_call(Registers registers, const SystemCall& call) {
  constexpr uint64_t kSystemCallLength = 2;
  registers.rip -= kSystemCallLength;
  // The instruction takes the call's number where it leaves the result.
  return with_system_call(registers, {.number = -1, .arguments = call.arguments, .result = call.number});
}

FrameRegisters frame_registers(const Registers& r) {
  FrameRegisters frame{.instruction_pointer = r.rip};
  int number = 0;
  for (const uint64_t value :
       {r.rax, r.rdx, r.rcx, r.rbx, r.rsi, r.rdi, r.rbp, r.rsp, r.r8, r.r9, r.r10, r.r11, r.r12, r.r13, r.r14, r.r15}) {
    frame.by_dwarf_number[number++] = value;
  }
  return frame;
}

std::map<int, uint64_t> argument_registers(const SystemCall& call) {
  const auto& [rdi, rsi, rdx, r10, r8, r9] = call.arguments;
  return {{5, rdi}, {4, rsi}, {1, rdx}, {10, r10}, {8, r8}, {9, r9}};
}

}  // namespace cudatrace::machine
