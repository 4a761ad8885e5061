// The ways into the shim, for x86-64. They are assembly because one body serves every signature, and because glibc
// finds the caller of dlsym and dlopen by return address, so those two must reach the real function by a jump.

#include "shim/arch/offsets.h"

  .text

.macro FUNCTION name
  .globl \name
  .type \name, @function
  .p2align 4
\name:
  .cfi_startproc
.endm

.macro END name
  .cfi_endproc
  .size \name, . - \name
.endm

.macro OPEN_FRAME
  push %rbp
  .cfi_def_cfa_offset 16
  .cfi_offset %rbp, -16
  mov %rsp, %rbp
  .cfi_def_cfa_register %rbp
.endm

.macro CLOSE_FRAME
  leave
  .cfi_def_cfa %rsp, 8
  .cfi_restore %rbp
.endm

// Builds a Registers (machine.h) on the stack.
.macro SAVE_INTEGERS
  OPEN_FRAME
  sub $112, %rsp
  mov %rdi, 0(%rsp)
  mov %rsi, 8(%rsp)
  mov %rdx, 16(%rsp)
  mov %rcx, 24(%rsp)
  mov %r8, 32(%rsp)
  mov %r9, 40(%rsp)
.endm

.macro SAVE_ARGUMENTS
  SAVE_INTEGERS
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movq %xmm\n, 48+8*\n(%rsp)
  .endr
.endm

.macro LOAD_ARGUMENTS registers
  mov 0(\registers), %rdi
  mov 8(\registers), %rsi
  mov 16(\registers), %rdx
  mov 24(\registers), %rcx
  mov 32(\registers), %r8
  mov 40(\registers), %r9
  .irp n, 0, 1, 2, 3, 4, 5, 6, 7
  movq 48+8*\n(\registers), %xmm\n
  .endr
.endm

// Calls `Outcome handler(const Registers*, uint32_t stub)`, then returns its value or jumps where it says (machine.h).
.macro ENTRY name, handler, save=SAVE_ARGUMENTS
FUNCTION \name
  endbr64
  \save
  mov %rsp, %rdi
  movzwl %r11w, %esi
  call \handler
  test %rdx, %rdx
  jnz 1f
  .cfi_remember_state
  CLOSE_FRAME
  ret
1:
  .cfi_restore_state
  mov %rdx, %r11
  LOAD_ARGUMENTS %rsp
  CLOSE_FRAME
  jmp *%r11
END \name
.endm

ENTRY cudatrace_enter, cudatrace_dispatch
ENTRY cudatrace_enter_library, cudatrace_dispatch_library
ENTRY cudatrace_enter_signal, cudatrace_signal
ENTRY dlsym, cudatrace_dlsym
ENTRY dlopen, cudatrace_dlopen

// Programs that were built for glibc before 2.15 ask for these versions (libc_versions.map).
.irp name, posix_spawn, posix_spawnp
FUNCTION cudatrace_enter_old_\name
  endbr64
  jmp cudatrace_old_\name
END cudatrace_enter_old_\name
  .symver cudatrace_enter_old_\name, \name@GLIBC_2.2.5
.endr

#define CUDATRACE_LAUNCH(function) ENTRY cudatrace_launch_##function, cudatrace_quick_launch_##function, SAVE_INTEGERS
#include "launches.inc"

// What dispatch.cpp does for a query, for one that takes only integer registers, is not the thread's first, and
// finds its pending slot empty. The floating-point words of the Registers serve as its variables.
.macro QUERY name, pending
  .p2align 6
FUNCTION \name
  SAVE_INTEGERS
  movzwl %r11w, %eax
  lea cudatrace_targets(%rip), %r10
  mov (%r10, %rax, 8), %r10
  test %r10, %r10
  jz 3f
  mov %r10, 48(%rsp)
  mov cudatrace_this_thread@gottpoff(%rip), %rax
  cmpb $0, %fs:CUDATRACE_BUSY(%rax)
  jne 3f
  mov %fs:CUDATRACE_RECORD(%rax), %r10
  test %r10, %r10
  jz 3f
  cmpl $0, \pending(%r10)
  jne 3f
  mov %r11d, %eax
  shr $16, %eax
  cmpq $0, CUDATRACE_COUNTS(%r10, %rax, 8)
  je 3f
  incq CUDATRACE_COUNTS(%r10, %rax, 8)
  mov %eax, \pending(%r10)
  mov %eax, 64(%rsp)
  call *48(%rsp)
  mov cudatrace_this_thread@gottpoff(%rip), %r10
  mov %fs:CUDATRACE_RECORD(%r10), %r10
  test %r10, %r10  // null in a forked child
  jz 1f
  movl $0, \pending(%r10)
  test %eax, %eax
  jnz 2f
1:
  .cfi_remember_state
  CLOSE_FRAME
  ret
2:
  .cfi_restore_state
  mov %rsp, %rdi
  mov 64(%rsp), %esi
  mov %rax, %rdx
  call cudatrace_finish_query
  jmp 1b
3:
  CLOSE_FRAME
  jmp cudatrace_enter
END \name
.endm
QUERY cudatrace_driver_query, CUDATRACE_PENDING_DRIVER
QUERY cudatrace_outer_query, CUDATRACE_PENDING_OUTER

// uint64_t cudatrace_invoke(void* function, const Registers* frame, uint64_t stack_words)
  .hidden cudatrace_invoke
FUNCTION cudatrace_invoke
  OPEN_FRAME
  mov %rdi, %r11
  mov %rsi, %r10
  test %edx, %edx
  jz 2f
  test $1, %dl
  jz 1f
  push %rax  // keeps the stack aligned
1:
  push 120(%r10, %rdx, 8)
  dec %edx
  jnz 1b
2:
  LOAD_ARGUMENTS %r10
  call *%r11
  CLOSE_FRAME
  ret
END cudatrace_invoke

// Each wrapper has two stubs of 16 bytes: the exported one, then the one that is handed out in place of a pointer.
// They leave the function's ID in the upper half of r11d, and the stub's number in the lower.
.macro STUB index, function, entry
  .globl cudatrace_stub_\index
  .type cudatrace_stub_\index, @function
  .size cudatrace_stub_\index, 16
cudatrace_stub_\index:
  .irp handed_out, 0, 1
  endbr64
  mov $((\function << 16) + 2 * \index + \handed_out), %r11d
  .byte 0xe9  // jmp, always in its long form
  .long \entry - . - 4
  int3
  .endr
.endm

  .hidden cudatrace_stubs
FUNCTION cudatrace_stubs
#include "stubs.inc"
END cudatrace_stubs

// These leave only their number in r11d.
.macro NUMBERED_STUBS name, count, entry
  .hidden \name
FUNCTION \name
  .rept \count
  .set stub_number, (. - \name) / 16
  endbr64
  mov $stub_number, %r11d
  .byte 0xe9
  .long \entry - . - 4
  int3
  .endr
END \name
.endm

// sources/libraries.cpp and core/signal_actions.cpp decide what each stands for.
NUMBERED_STUBS cudatrace_library_stubs, CUDATRACE_LIBRARY_STUBS, cudatrace_enter_library
NUMBERED_STUBS cudatrace_signal_stubs, CUDATRACE_SIGNAL_STUBS, cudatrace_enter_signal

// void cudatrace_call_on_stack(const void* argument, void (*function)(const void*), char* top)
  .hidden cudatrace_call_on_stack
FUNCTION cudatrace_call_on_stack
  OPEN_FRAME
  mov %rdx, %rsp
  call *%rsi
  CLOSE_FRAME
  ret
END cudatrace_call_on_stack

  .section .note.GNU-stack, "", @progbits
