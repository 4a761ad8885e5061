// What the fakes and the test programs know about a processor. This is also read as C.
#pragma once

// clang-format off
#if defined(__x86_64__)

// Assembly that sets a thread-local byte to 1 and jumps, leaving every argument alone.
#define SET_FLAG_AND_JUMP(flag, function) \
  "movq " flag "@gottpoff(%rip), %r11\nmovb $1, %fs:(%r11)\njmp " function "@PLT\n"
// push %rbp; mov %rsi, %rbp; call *%rdi; pop %rbp; ret
#define CALL_FIRST_WITH_SECOND_AS_FRAME_POINTER {0x55, 0x48, 0x89, 0xf5, 0xff, 0xd7, 0x5d, 0xc3}
#define FIRST_GLIBC_VERSION "GLIBC_2.2.5"
#define GLIBC_LOADER "/lib64/ld-linux-x86-64.so.2"
#define ILLEGAL_INSTRUCTION "ud2"
#define GLIBC_HAS_OLD_SPAWN 1
#define GLIBC_SETS_RESTORER 1
#define CALLS_OF_THE_LOADER(X) X(arch_prctl) X(set_tid_address)

#elif defined(__aarch64__)

#define SET_FLAG_AND_JUMP(flag, function) \
  ".p2align 2\nhint 34\nmrs x16, tpidr_el0\nadrp x17, :gottprel:" flag "\nldr x17, [x17, #:gottprel_lo12:" flag "]\n" \
  "mov w9, #1\nstrb w9, [x16, x17]\nb " function "\n"
// stp x29, x30, [sp, #-16]!; mov x29, x1; blr x0; ldp x29, x30, [sp], #16; ret
#define CALL_FIRST_WITH_SECOND_AS_FRAME_POINTER \
  {0xfd, 0x7b, 0xbf, 0xa9, 0xfd, 0x03, 0x01, 0xaa, 0x00, 0x00, 0x3f, 0xd6, 0xfd, 0x7b, 0xc1, 0xa8, 0xc0, 0x03, 0x5f, 0xd6}
#define FIRST_GLIBC_VERSION "GLIBC_2.17"
#define GLIBC_LOADER "/lib/ld-linux-aarch64.so.1"
#define ILLEGAL_INSTRUCTION "udf #0"
#define GLIBC_HAS_OLD_SPAWN 0
// It gives the kernel whatever was on its stack in place of sa_restorer.
#define GLIBC_SETS_RESTORER 0
#define CALLS_OF_THE_LOADER(X) X(set_tid_address)

#endif
// clang-format on
