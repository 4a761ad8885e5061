// The numbers of the system calls, with those that the headers of glibc 2.17 lack.
#pragma once

#include <sys/syscall.h>

#if defined(__x86_64__)

#define CUDATRACE_BY_PROCESSOR(x86_64, aarch64) x86_64
#define CUDATRACE_AUDIT_ARCH AUDIT_ARCH_X86_64

// Part of CUDATRACE_SHIM_SYSTEM_CALLS: those that newer processors have only under other names.
#define CUDATRACE_SHIM_LEGACY_SYSTEM_CALLS(X) \
  X(access) X(lstat) X(mkdir) X(open) X(poll) X(readlink) X(rename) X(stat) X(unlink)

#elif defined(__aarch64__)

#define CUDATRACE_BY_PROCESSOR(x86_64, aarch64) aarch64
#define CUDATRACE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define CUDATRACE_SHIM_LEGACY_SYSTEM_CALLS(X) X(renameat)

// This processor has these only under other names. No call has a negative number.
#define SYS_select (-2)
#define SYS_pause (-3)
#define SYS_poll (-4)
#define SYS_epoll_wait (-5)

#endif

#ifndef SYS_getrandom
#define SYS_getrandom CUDATRACE_BY_PROCESSOR(318, 278)
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create CUDATRACE_BY_PROCESSOR(319, 279)
#endif
#ifndef SYS_copy_file_range
#define SYS_copy_file_range CUDATRACE_BY_PROCESSOR(326, 285)
#endif
#ifndef SYS_preadv2
#define SYS_preadv2 CUDATRACE_BY_PROCESSOR(327, 286)
#endif
#ifndef SYS_pwritev2
#define SYS_pwritev2 CUDATRACE_BY_PROCESSOR(328, 287)
#endif
#ifndef SYS_statx
#define SYS_statx CUDATRACE_BY_PROCESSOR(332, 291)
#endif
#ifndef SYS_rseq
#define SYS_rseq CUDATRACE_BY_PROCESSOR(334, 293)
#endif
#ifndef SYS_pidfd_open
#define SYS_pidfd_open 434
#endif
#ifndef SYS_clone3
#define SYS_clone3 435
#endif
#ifndef SYS_pidfd_getfd
#define SYS_pidfd_getfd 438
#endif
#ifndef SYS_epoll_pwait2
#define SYS_epoll_pwait2 441
#endif
