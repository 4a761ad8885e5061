#include <sys/ptrace.h>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/arch/aarch64/kernel.h"
#include "analyzer/attach/machine.h"
#include "analyzer/attach/ptrace.h"
#include "analyzer/attach/tracee.h"

// The numbers are those of the kernel's aarch64 interface. The offsets from x19 are those of TrampolineInput, and those
// from x20 are of GeneralRegisters. Whenever signals are not blocked the stack pointer is the thread's own, so a
// handler runs where it would have. The thread's own code may need every register, so the last jump is a direct one.
asm(R"(
  .pushsection .rodata
  .irp label, start, began, answered, ending, end
  .globl cudatrace_trampoline_\label
  .hidden cudatrace_trampoline_\label
  .endr
  .set .Lstack_size, 8 << 20
  .set .Lkept_size, 64 << 10

  .macro each_four_vectors operation
  mov x9, sp
  \operation {v0.2d-v3.2d}, [x9], #64
  \operation {v4.2d-v7.2d}, [x9], #64
  \operation {v8.2d-v11.2d}, [x9], #64
  \operation {v12.2d-v15.2d}, [x9], #64
  \operation {v16.2d-v19.2d}, [x9], #64
  \operation {v20.2d-v23.2d}, [x9], #64
  \operation {v24.2d-v27.2d}, [x9], #64
  \operation {v28.2d-v31.2d}, [x9], #64
  .endm

  .macro call_from offset
  ldr x9, [x19, #\offset]
  blr x9
  .endm

  .balign 8
cudatrace_trampoline_start:
  adr x20, .Lregisters
  add x19, x20, #272
  mov x21, #0
  mov x8, #222                 // mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
  mov x0, #0
  mov x1, #.Lstack_size
  mov x2, #3
  mov x3, #0x22
  mov x4, #-1
  mov x5, #0
  svc #0
  tbnz x0, #63, 4f
  mov x21, x0
  mov x8, #135                 // rt_sigprocmask(SIG_BLOCK, &to_block, blocked_before, 8)
  mov x0, #0
  mov x1, x19
  mov x2, x21
  mov x3, #8
  svc #0
cudatrace_trampoline_began:
  add sp, x21, #.Lstack_size - 4096
  each_four_vectors st1
  mrs x22, fpsr
  mrs x23, fpcr
  mov x29, #0

  call_from 32                 // Set errno and the pending dlerror aside.
  mov x24, x0
  ldr w25, [x24]
  ldp x26, x9, [x19, #40]
  and x9, x9, x24
  adds x26, x26, x9
  b.ne 1f
  add x26, x21, #8
1:
  ldr x27, [x26]
  str xzr, [x26]

  ldr x0, [x19, #56]           // dlopen(library, RTLD_NOW)
  add x0, x0, x19
  mov x1, #2
  call_from 8
  cbz x0, 2f
  ldr x1, [x19, #64]           // dlsym(handle, function)
  add x1, x1, x19
  call_from 16
  cbz x0, 2f
  mov x9, x0                   // function(argument)
  ldr x0, [x19, #72]
  add x0, x0, x19
  blr x9
  b 3f
2:
  call_from 24                 // dlerror()
3:
  mov x1, x0
  mov x8, #172                 // getpid(), which only shows x1 to the tracer
  svc #0
cudatrace_trampoline_answered:
  call_from 24                 // The second dlerror() frees what the first returns.
  call_from 24
  str x27, [x26]
  str w25, [x24]
  msr fpsr, x22
  msr fpcr, x23
  each_four_vectors ld1
  ldr x9, [x20, #248]
  mov sp, x9
  mov x8, #215                 // munmap all of the stack but the page that holds blocked_before
  add x0, x21, #.Lkept_size
  mov x1, #.Lstack_size - .Lkept_size
  svc #0
4:
  ldr x7, [x20, #56]           // A tracer cannot set this one at the edge of a call.
  ldr x0, [x20]                // getpid(), after which the kernel remembers the program's first argument again
  mov x1, x21
  mov x2, #0
  mov x3, #8
  mov x8, #172
  svc #0
cudatrace_trampoline_ending:
  mov x8, #135                 // rt_sigprocmask(SIG_SETMASK, blocked_before, 0, 8)
  mov x0, #2
  svc #0
  mov x30, x20
  ldr x9, [x30, #264]
  msr nzcv, x9
  .irp pair, "x0, x1", "x2, x3", "x4, x5", "x6, x7", "x8, x9", "x10, x11", "x12, x13", "x14, x15", "x16, x17", "x18, x19", "x20, x21", "x22, x23", "x24, x25", "x26, x27", "x28, x29"
  ldp \pair, [x30], #16
  .endr
  ldr x30, [x30]
  .balignl 8, 0xd503201f       // nop
cudatrace_trampoline_end:
  .skip 8                      // the last jump, and padding
.Lregisters:
  .popsection
)");

extern "C" const char cudatrace_trampoline_start[], cudatrace_trampoline_began[], cudatrace_trampoline_answered[],
    cudatrace_trampoline_ending[], cudatrace_trampoline_end[];

namespace cudatrace::machine {

static_assert(sizeof(GeneralRegisters) == 272);

std::string_view Trampoline::code() { return {cudatrace_trampoline_start, cudatrace_trampoline_end}; }

bool Trampoline::can_borrow(const Registers& registers) {
  return registers.call >= 0 || !registers.has_scalable_vectors;
}

std::optional<std::string> Trampoline::way_back(const Registers& to) const {
  constexpr int64_t kReach = 128 << 20;
  constexpr uint32_t kBranch = 0x14000000;
  const auto distance = static_cast<int64_t>(to.pc - (address_ + code().size()));
  if (distance < -kReach || distance >= kReach) return std::nullopt;
  const struct {
    uint64_t jump;
    GeneralRegisters registers;
  } way{kBranch | static_cast<uint64_t>(distance & (2 * kReach - 1)) / kInstructionSize, to};
  return std::string(reinterpret_cast<const char*>(&way), sizeof way);
}

// A thread that has just made an indirect branch must otherwise arrive at a landing pad.
Registers Trampoline::entered_from(Registers registers) const {
  constexpr uint64_t kBranchType = 3 << 10;
  registers.pc = address_;
  registers.pstate &= ~kBranchType;
  registers.call = -1;
  return registers;
}

Trampoline::Stage Trampoline::stage(const Registers& registers) const {
  const auto is_at = [&](const char* label) { return registers.pc == address_ + (label - cudatrace_trampoline_start); };
  if (is_at(cudatrace_trampoline_began)) return Stage::began;
  if (is_at(cudatrace_trampoline_answered)) return Stage::answered;
  return is_at(cudatrace_trampoline_ending) ? Stage::ending : Stage::other;
}

uint64_t Trampoline::complaint(const Registers& registers) { return registers.regs[1]; }

// Another call would make the kernel forget the first argument with which to repeat the program's. The interruption has
// the thread look for signals that came meanwhile.
void Trampoline::unblock_signals(const AddressSpace& space, const Tracee& thread) {
  const uint64_t blocked_before = thread.registers().regs[1];
  if (blocked_before == 0) return;
  auto mask = space.field<uint64_t>(blocked_before, 0);
  request_ptrace(kSetSignalMask, thread.id(), sizeof mask, reinterpret_cast<uint64_t>(&mask));
  request_ptrace(PTRACE_INTERRUPT, thread.id());
}

}  // namespace cudatrace::machine
