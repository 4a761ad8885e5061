#include <array>

#include "analyzer/attach/machine.h"

// The numbers are those of the kernel's x86-64 interface, and the offsets from rbx are those of TrampolineInput, or
// below it of the way back. Whenever signals are not blocked the stack pointer is the thread's own, so a handler runs
// where it would have.
asm(R"(
  .pushsection .rodata
  .irp label, start, began, answered, ending, end
  .globl cudatrace_trampoline_\label
  .hidden cudatrace_trampoline_\label
  .endr
  .set .Lstack_size, 8 << 20
  .set .Lkept_size, 4096
  .set .Lvector_state_size, 64 << 10
  .set .Lway_back_size, 18 * 8
  .set .Lall_but_tiles, ~(3 << 17)

  .balign 8
cudatrace_trampoline_start:
  lea .Linput(%rip), %rbx
  mov $9, %eax                 # mmap(0, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0)
  mov $0, %edi                 # Nothing changes the flags until there is a stack to restore them from.
  mov $.Lstack_size, %esi
  mov $3, %edx
  mov $0x22, %r10d
  mov $-1, %r8
  mov $0, %r9d
  syscall
  mov %rax, %r12
  bswap %rax                   # An error has 0xff in its top byte.
  not %eax
  movzbl %al, %ecx
  jrcxz 5f
  jmp 6f
5:
  mov $39, %eax                # getpid(), so that the tracer sees the end
  jmp 4f
6:
  mov $14, %eax                # rt_sigprocmask(SIG_BLOCK, &to_block, blocked_before, 8)
  mov %rbx, %rsi
  mov %r12, %rdx
  mov $8, %r10d
  syscall
cudatrace_trampoline_began:
  lea .Lstack_size - .Lvector_state_size(%r12), %rsp
  mov $.Lall_but_tiles, %eax
  xor %edx, %edx
  xsave64 (%rsp)
  fninit
  cld

  call *32(%rbx)               # Set errno and the pending dlerror aside.
  mov %rax, %r13
  mov (%rax), %r14d
  mov 40(%rbx), %r15
  and 48(%rbx), %rax
  add %rax, %r15
  jnz 1f
  lea 8(%r12), %r15
1:
  xor %ebp, %ebp
  xchg %rbp, (%r15)

  mov 56(%rbx), %rdi           # dlopen(library, RTLD_NOW)
  add %rbx, %rdi
  mov $2, %esi
  call *8(%rbx)
  test %rax, %rax
  jz 2f
  mov %rax, %rdi               # dlsym(handle, function)
  mov 64(%rbx), %rsi
  add %rbx, %rsi
  call *16(%rbx)
  test %rax, %rax
  jz 2f
  mov 72(%rbx), %rdi           # function(argument)
  add %rbx, %rdi
  call *%rax
  jmp 3f
2:
  call *24(%rbx)               # dlerror()
3:
  mov %rax, %rdi
  mov $39, %eax                # getpid(), which only shows rdi to the tracer
  syscall
cudatrace_trampoline_answered:
  call *24(%rbx)               # The second dlerror() frees what the first returns.
  call *24(%rbx)
  mov %rbp, (%r15)
  mov %r14d, (%r13)
  mov $.Lall_but_tiles, %eax
  xor %edx, %edx
  xrstor64 (%rsp)
  push -.Lway_back_size(%rbx)
  popfq
  mov 8 - .Lway_back_size(%rbx), %rsp
  mov $11, %eax                # munmap all of the stack but the page that holds blocked_before
  lea .Lkept_size(%r12), %rdi
  mov $.Lstack_size - .Lkept_size, %esi
  syscall
  mov $14, %eax                # rt_sigprocmask(SIG_SETMASK, blocked_before, 0, 8)
  mov $2, %edi
  mov %r12, %rsi
  mov $0, %edx
  mov $8, %r10d
4:
  syscall
cudatrace_trampoline_ending:
  .set .Loffset, 16 - .Lway_back_size
  .irp register, rax, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rbx
  mov .Loffset(%rbx), %\register
  .set .Loffset, .Loffset + 8
  .endr
  jmp *.Linput + .Loffset(%rip)
  .balign 8
cudatrace_trampoline_end:
  .skip .Lway_back_size
.Linput:
  .popsection
)");

extern "C" const char cudatrace_trampoline_start[], cudatrace_trampoline_began[], cudatrace_trampoline_answered[],
    cudatrace_trampoline_ending[], cudatrace_trampoline_end[];

namespace cudatrace::machine {

std::string_view Trampoline::code() { return {cudatrace_trampoline_start, cudatrace_trampoline_end}; }

bool Trampoline::can_borrow(const Registers& /*registers*/) { return true; }

// They are in the order in which the trampoline restores them.
// NOLINTNEXTLINE(readability-convert-member-functions-to-static): on another processor it depends on the address.
std::optional<std::string> Trampoline::way_back(const Registers& r) const {
  const std::array<uint64_t, 18> words{r.eflags, r.rsp, r.rax, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8,
                                       r.r9,     r.r10, r.r11, r.r12, r.r13, r.r14, r.r15, r.rbx, r.rip};
  return std::string(reinterpret_cast<const char*>(words.data()), sizeof words);
}

Registers Trampoline::entered_from(Registers registers) const {
  registers.rip = address_;
  return with_system_call(registers, {.number = -1});
}

Trampoline::Stage Trampoline::stage(const Registers& registers) const {
  const auto is_at = [&](const char* label) {
    return registers.rip == address_ + (label - cudatrace_trampoline_start);
  };
  if (is_at(cudatrace_trampoline_began)) return Stage::began;
  if (is_at(cudatrace_trampoline_answered)) return Stage::answered;
  return is_at(cudatrace_trampoline_ending) ? Stage::ending : Stage::other;
}

uint64_t Trampoline::complaint(const Registers& registers) { return registers.rdi; }

// That call has done it.
void Trampoline::unblock_signals(const AddressSpace& /*space*/, const Tracee& /*thread*/) {}

}  // namespace cudatrace::machine
