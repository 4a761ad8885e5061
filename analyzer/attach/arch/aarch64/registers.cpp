#include <elf.h>
#include <sys/ptrace.h>

#include <algorithm>
#include <cerrno>
#include <utility>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/arch/aarch64/kernel.h"
#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/machine.h"
#include "analyzer/attach/ptrace.h"

namespace cudatrace::machine {
namespace {

using Stop = Registers::Stop;

bool has_scalable_vectors(pid_t thread) {
  struct Header {  // user_sve_header
    uint32_t size, most_size;
    uint16_t length, most_length, flags, reserved;
  };
  constexpr uint16_t kIsInUse = 1;
  return std::ranges::any_of(std::array{kScalableVectorSet, kStreamingVectorSet}, [&](int set) {
    Header header{};
    return transfer_register_set(PTRACE_GETREGSET, thread, set, header) != 0 && (header.flags & kIsInUse) != 0;
  });
}

}  // namespace

const int kDwarfStackPointer = 31;
const int kDwarfFramePointer = 29;

// Here the thread-local variables lie above glibc's block too.
const int kThreadBlockSize = 4352;

// At the edge of a call the kernel lends x7 to say which edge it is, and puts it back afterwards.
bool read_registers(pid_t thread, bool is_at_call, Registers& registers) {
  const Registers before = std::exchange(registers, {});
  const size_t size = transfer_register_set<GeneralRegisters>(PTRACE_GETREGSET, thread, NT_PRSTATUS, registers);
  registers.is_64_bit = size == sizeof(GeneralRegisters);
  transfer_register_set(PTRACE_GETREGSET, thread, kThreadPointerSet, registers.tpidr);
  if (!is_at_call) {
    registers.has_scalable_vectors = has_scalable_vectors(thread);
  } else if (std::exchange(registers.regs[7], before.regs[7]) != 0) {
    registers.stop = Stop::call_exit;
    registers.call = registers.pc == before.pc ? before.call : -1;  // Some calls replace all the registers.
    registers.first_argument = before.first_argument;
  } else {
    const bool is_resumed = registers.regs[kCallNumber] == SYS_restart_syscall && before.stop == Stop::elsewhere;
    registers.stop = Stop::call_entry;
    registers.call = static_cast<int>((is_resumed ? before : registers).regs[kCallNumber]);
    registers.first_argument = std::exchange(registers.regs[0], -ENOSYS);
  }
  return size != 0;
}

// The kernel repeats an interrupted call only on its way from that call's exit. At a later stop this does it instead.
bool write_registers(pid_t thread, Registers& registers, const Registers& wanted, bool has_handler_to_run) {
  const Stop stop = registers.stop;
  registers = wanted;
  registers.stop = stop;
  Registers raw = wanted;
  const std::optional<SystemCall> call = system_call(wanted);
  if (call && stop == Stop::call_entry) raw.regs[0] = call->arguments[0];
  if (call && stop == Stop::elsewhere) {
    const bool fails = has_handler_to_run && (call->is_resumed() || call->result == kRepeatUnlessHandled);
    if (fails) raw.regs[0] = -EINTR;
    if (!fails) raw = registers_to_resume(wanted);
  }
  auto number = static_cast<int>(wanted.call);
  return transfer_register_set<GeneralRegisters>(PTRACE_SETREGSET, thread, NT_PRSTATUS, raw) != 0 &&
         (stop == Stop::elsewhere || transfer_register_set(PTRACE_SETREGSET, thread, kCallNumberSet, number) != 0);
}

bool runs_native_code(const Registers& registers) { return registers.is_64_bit; }

// glibc's block ends where the register points.
uint64_t thread_pointer(const AddressSpace& space, const Registers& registers) {
  constexpr uint64_t kAlignment = 16;
  for (uint64_t distance = kAlignment; distance < static_cast<uint64_t>(kThreadBlockSize); distance += kAlignment) {
    if (is_thread_pointer(space, registers.tpidr - distance)) return registers.tpidr - distance;
  }
  return 0;
}

// The block does not point to itself, but the head of its list of robust mutexes does while that list is empty.
bool is_thread_pointer(const AddressSpace& space, uint64_t address) {
  constexpr int kRobustList = 224;
  constexpr int64_t kLockBeforeLink = -32;
  const auto [first, lock] = space.field<std::array<uint64_t, 2>>(address, kRobustList);
  return first == address + kRobustList && static_cast<int64_t>(lock) == kLockBeforeLink;
}

std::optional<SystemCall> system_call(const Registers& r) {
  if (r.call < 0) return std::nullopt;
  return SystemCall{
      r.call, {r.first_argument, r.regs[1], r.regs[2], r.regs[3], r.regs[4], r.regs[5]}, static_cast<long>(r.regs[0])};
}

Registers with_system_call(Registers registers, const SystemCall& call) {
  std::ranges::copy(call.arguments, registers.regs.begin());
  registers.call = call.number;
  registers.regs[kCallNumber] = call.number;
  registers.first_argument = std::exchange(registers.regs[0], call.result);
  return registers;
}

Registers about_to_call(Registers registers, const SystemCall& call) {
  std::ranges::copy(call.arguments, registers.regs.begin());
  registers.call = -1;
  registers.regs[kCallNumber] = call.number;
  registers.pc -= kInstructionSize;
  return registers;
}

FrameRegisters frame_registers(const Registers& registers) {
  FrameRegisters frame{.instruction_pointer = registers.pc, .by_dwarf_number = {{kDwarfStackPointer, registers.sp}}};
  int number = 0;
  for (const uint64_t value : registers.regs) frame.by_dwarf_number[number++] = value;
  frame.by_dwarf_number[kLinkRegister] = without_signature(registers.regs[kLinkRegister]);
  return frame;
}

std::map<int, uint64_t> argument_registers(const SystemCall& /*call*/) { return {}; }

}  // namespace cudatrace::machine
