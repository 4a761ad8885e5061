#include <sys/syscall.h>

#include <array>
#include <csignal>
#include <cstddef>

#include "analyzer/attach/machine.h"

// The numbers are those of the kernel's x86-64 interface, and the offsets from rbx are those of TrampolineInput.
// Whenever signals are not blocked the stack pointer is the thread's own, so a handler runs where it would have.
asm(R"(
  .pushsection .rodata
  .irp label, start, began, answered, ending, end
  .globl cudatrace_trampoline_\label
  .hidden cudatrace_trampoline_\label
  .endr
  .set .Lstack_size, 8 << 20
  .set .Lkept_size, 4096
  .set .Lvector_state_size, 64 << 10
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
  and 216(%rbx), %rax
  add %rax, %r15
  jnz 1f
  lea 8(%r12), %r15
1:
  xor %ebp, %ebp
  xchg %rbp, (%r15)

  mov 48(%rbx), %rdi           # dlopen(library, RTLD_NOW)
  add %rbx, %rdi
  mov $2, %esi
  call *8(%rbx)
  test %rax, %rax
  jz 2f
  mov %rax, %rdi               # dlsym(handle, function)
  mov 56(%rbx), %rsi
  add %rbx, %rsi
  call *16(%rbx)
  test %rax, %rax
  jz 2f
  mov 64(%rbx), %rdi           # function(argument)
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
  push 72(%rbx)
  popfq
  mov 80(%rbx), %rsp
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
  .set .Loffset, 88
  .irp register, rax, rcx, rdx, rsi, rdi, rbp, r8, r9, r10, r11, r12, r13, r14, r15, rbx
  mov .Loffset(%rbx), %\register
  .set .Loffset, .Loffset + 8
  .endr
  jmp *.Linput + .Loffset(%rip)
  .balign 8
.Linput:
cudatrace_trampoline_end:
  .popsection
)");

extern "C" const char cudatrace_trampoline_start[], cudatrace_trampoline_began[], cudatrace_trampoline_answered[],
    cudatrace_trampoline_ending[], cudatrace_trampoline_end[];

namespace cudatrace::machine {
namespace {

// It is followed by the strings.
struct TrampolineInput {
  uint64_t to_block;
  uint64_t dlopen, dlsym, dlerror, errno_location, dlerror_slot;
  uint64_t library, function, argument;  // as offsets from the start of this
  uint64_t flags, stack_pointer;
  std::array<uint64_t, 16> others;  // in the order in which the trampoline restores them
  uint64_t errno_mask;              // the bits of errno's address that are added to dlerror_slot
};
static_assert(offsetof(TrampolineInput, library) == 48 && offsetof(TrampolineInput, errno_mask) == 216);

// A blocked fault would end a program that handles its own.
constexpr uint64_t all_signals_but_faults() {
  uint64_t set = ~uint64_t{0};
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) set &= ~(uint64_t{1} << (fault - 1));
  return set;
}

// They are wound back as the kernel would for an interrupted call.
Registers registers_to_resume(const Registers& registers) {
  std::optional<SystemCall> call = system_call(registers);
  if (!call || !call->is_interrupted()) return registers;
  if (call->is_resumed()) call->number = SYS_restart_syscall;
  return about_to_call(registers, *call);
}

}  // namespace

std::string_view Trampoline::code() { return {cudatrace_trampoline_start, cudatrace_trampoline_end}; }

std::string Trampoline::image(const Registers& from, const RemoteCall& call) {
  const Registers r = registers_to_resume(from);
  std::string strings;
  const auto place = [&](const std::string& text) {
    strings += text + '\0';
    return sizeof(TrampolineInput) + strings.size() - text.size() - 1;
  };
  const TrampolineInput input{.to_block = all_signals_but_faults(),
                              .dlopen = call.dlopen,
                              .dlsym = call.dlsym,
                              .dlerror = call.dlerror,
                              .errno_location = call.errno_location,
                              .dlerror_slot = call.dlerror_slot,
                              .library = place(call.library),
                              .function = place(call.function),
                              .argument = place(call.argument),
                              .flags = r.eflags,
                              .stack_pointer = r.rsp,
                              .others = {r.rax, r.rcx, r.rdx, r.rsi, r.rdi, r.rbp, r.r8, r.r9, r.r10, r.r11, r.r12,
                                         r.r13, r.r14, r.r15, r.rbx, r.rip},
                              .errno_mask = call.is_slot_from_errno ? ~uint64_t{0} : 0};
  strings.append(sizeof(uint64_t) - strings.size() % sizeof(uint64_t), '\0');
  return std::string(code()).append(reinterpret_cast<const char*>(&input), sizeof input) + strings;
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

}  // namespace cudatrace::machine
