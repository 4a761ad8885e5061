// The ways into the shim, for aarch64. They are assembly because one body serves every signature, and because glibc
// finds the caller of dlsym and dlopen by return address, so those two must reach the real function by a jump.
//
// A stub leaves its numbers in w9, which carries no argument and which a linker's veneer does not touch. A jump goes
// through x16, which the landing pad of any function accepts. The return address in a Registers is never signed.

#include "shim/arch/offsets.h"

#define LANDING_PAD hint 34  // bti c, which older processors and assemblers know only as a hint
#define REGISTERS_SIZE 160  // of machine.h's Registers

  .text

.macro FUNCTION name
  .globl \name
  .type \name, %function
  .p2align 4
\name:
  .cfi_startproc
.endm

.macro END name
  .cfi_endproc
  .size \name, . - \name
.endm

// The frame record lies right under the caller's stack, and `size` bytes are taken in all.
.macro OPEN_FRAME size
  sub sp, sp, #\size
  .cfi_def_cfa_offset \size
  stp x29, x30, [sp, #\size - 16]
  .cfi_offset x29, -16
  .cfi_offset x30, -8
  add x29, sp, #\size - 16
  .cfi_def_cfa x29, 16
.endm

.macro CLOSE_FRAME
  mov sp, x29
  .cfi_def_cfa sp, 16
  ldp x29, x30, [sp], #16
  .cfi_def_cfa_offset 0
  .cfi_restore x29
  .cfi_restore x30
.endm

// Builds a Registers on the stack.
.macro SAVE_INTEGERS
  OPEN_FRAME REGISTERS_SIZE
  stp x0, x1, [sp, #0]
  stp x2, x3, [sp, #16]
  stp x4, x5, [sp, #32]
  stp x6, x7, [sp, #48]
  str x8, [sp, #128]
.endm

.macro SAVE_ARGUMENTS
  SAVE_INTEGERS
  stp d0, d1, [sp, #64]
  stp d2, d3, [sp, #80]
  stp d4, d5, [sp, #96]
  stp d6, d7, [sp, #112]
.endm

.macro LOAD_ARGUMENTS registers
  ldp x0, x1, [\registers, #0]
  ldp x2, x3, [\registers, #16]
  ldp x4, x5, [\registers, #32]
  ldp x6, x7, [\registers, #48]
  ldp d0, d1, [\registers, #64]
  ldp d2, d3, [\registers, #80]
  ldp d4, d5, [\registers, #96]
  ldp d6, d7, [\registers, #112]
  ldr x8, [\registers, #128]
.endm

// Calls `Outcome handler(const Registers*, uint32_t stub)`, then returns its value or jumps where it says (machine.h).
.macro ENTRY name, handler, save=SAVE_ARGUMENTS
FUNCTION \name
  LANDING_PAD
  \save
  mov x0, sp
  uxth w1, w9
  bl \handler
  cbnz x1, 1f
  .cfi_remember_state
  CLOSE_FRAME
  ret
1:
  .cfi_restore_state
  mov x16, x1
  LOAD_ARGUMENTS sp
  CLOSE_FRAME
  br x16
END \name
.endm

ENTRY cudatrace_enter, cudatrace_dispatch
ENTRY cudatrace_enter_library, cudatrace_dispatch_library
ENTRY cudatrace_enter_signal, cudatrace_signal
ENTRY dlsym, cudatrace_dlsym
ENTRY dlopen, cudatrace_dlopen

#define CUDATRACE_LAUNCH(function) ENTRY cudatrace_launch_##function, cudatrace_quick_launch_##function, SAVE_INTEGERS
#include "launches.inc"

.macro THREAD_LOCAL into, scratch
  mrs \into, tpidr_el0
  adrp \scratch, :gottprel:cudatrace_this_thread
  ldr \scratch, [\scratch, #:gottprel_lo12:cudatrace_this_thread]
  add \into, \into, \scratch
.endm

// What dispatch.cpp does for a query, for one that takes only integer registers, is not the thread's first, and
// finds its pending slot empty. The first floating-point word of the Registers keeps the function's ID.
.macro QUERY name, pending
  .p2align 6
FUNCTION \name
  uxth w10, w9
  adrp x11, cudatrace_targets
  add x11, x11, :lo12:cudatrace_targets
  add x11, x11, x10, lsl #3
  ldar x16, [x11]  // an acquiring load, as in dispatch.cpp
  cbz x16, 3f
  THREAD_LOCAL x10, x11
  ldrb w11, [x10, #CUDATRACE_BUSY]
  cbnz w11, 3f
  ldr x10, [x10, #CUDATRACE_RECORD]
  cbz x10, 3f
  ldr w11, [x10, #\pending]
  cbnz w11, 3f
  lsr w12, w9, #16
  add x13, x10, x12, lsl #3
  ldr x11, [x13, #CUDATRACE_COUNTS]
  cbz x11, 3f
  add x11, x11, #1
  str x11, [x13, #CUDATRACE_COUNTS]
  str w12, [x10, #\pending]
  .cfi_remember_state
  SAVE_INTEGERS
  str w12, [sp, #64]
  blr x16
  THREAD_LOCAL x10, x11
  ldr x10, [x10, #CUDATRACE_RECORD]
  cbz x10, 1f  // null in a forked child
  str wzr, [x10, #\pending]
  cbz w0, 1f
  mov x2, x0
  mov x0, sp
  ldr w1, [sp, #64]
  bl cudatrace_finish_query
1:
  CLOSE_FRAME
  ret
3:
  .cfi_restore_state
  b cudatrace_enter
END \name
.endm
QUERY cudatrace_driver_query, CUDATRACE_PENDING_DRIVER
QUERY cudatrace_outer_query, CUDATRACE_PENDING_OUTER

// uint64_t cudatrace_invoke(void* function, const Registers* frame, uint64_t stack_words)
  .hidden cudatrace_invoke
FUNCTION cudatrace_invoke
  LANDING_PAD
  OPEN_FRAME 16
  mov x16, x0
  mov x9, x1
  cbz x2, 2f
  add x10, x2, #1
  and x10, x10, #-2  // keeps the stack aligned
  sub sp, sp, x10, lsl #3
  add x10, x9, #REGISTERS_SIZE
1:
  sub x2, x2, #1
  ldr x11, [x10, x2, lsl #3]
  str x11, [sp, x2, lsl #3]
  cbnz x2, 1b
2:
  LOAD_ARGUMENTS x9
  blr x16
  CLOSE_FRAME
  ret
END cudatrace_invoke

// Each wrapper has two stubs of 16 bytes: the exported one, then the one that is handed out in place of a pointer.
// They leave the function's ID in the upper half of w9, and the stub's number in the lower.
.macro STUB index, function, entry
  .globl cudatrace_stub_\index
  .type cudatrace_stub_\index, %function
  .size cudatrace_stub_\index, 16
cudatrace_stub_\index:
  .irp handed_out, 0, 1
  LANDING_PAD
  movz w9, #(2 * \index + \handed_out)
  movk w9, #\function, lsl #16
  b \entry
  .endr
.endm

  .hidden cudatrace_stubs
FUNCTION cudatrace_stubs
#include "stubs.inc"
END cudatrace_stubs

// These leave only their number in w9.
.macro NUMBERED_STUBS name, count, entry
  .hidden \name
FUNCTION \name
  .set stub_number, 0
  .rept \count
  LANDING_PAD
  movz w9, #stub_number
  b \entry
  brk #0
  .set stub_number, stub_number + 1
  .endr
END \name
.endm

// sources/libraries.cpp and core/signal_actions.cpp decide what each stands for.
NUMBERED_STUBS cudatrace_library_stubs, CUDATRACE_LIBRARY_STUBS, cudatrace_enter_library
NUMBERED_STUBS cudatrace_signal_stubs, CUDATRACE_SIGNAL_STUBS, cudatrace_enter_signal

// void cudatrace_call_on_stack(const void* argument, void (*function)(const void*), char* top)
  .hidden cudatrace_call_on_stack
FUNCTION cudatrace_call_on_stack
  LANDING_PAD
  OPEN_FRAME 16
  mov sp, x2
  blr x1
  CLOSE_FRAME
  ret
END cudatrace_call_on_stack

// void cudatrace_call_with_registers(const void* argument, void (*function)(const void*, const Registers&))
  .hidden cudatrace_call_with_registers
FUNCTION cudatrace_call_with_registers
  LANDING_PAD
  OPEN_FRAME REGISTERS_SIZE
  mov x16, x1
  mov x1, sp
  blr x16
  CLOSE_FRAME
  ret
END cudatrace_call_with_registers

// The linker marks the shim for branch protection only if every object says that it has landing pads.
  .section .note.gnu.property, "a"
  .p2align 3
  .long 4, 16, 5  // the sizes of the name and the property, and NT_GNU_PROPERTY_TYPE_0
  .asciz "GNU"
  .long 0xc0000000, 4, 1, 0  // GNU_PROPERTY_AARCH64_FEATURE_1_AND, its size, the bit for BTI, and padding

  .section .note.GNU-stack, "", %progbits
