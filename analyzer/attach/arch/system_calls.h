// The numbers of the system calls, with those that the headers of glibc 2.17 lack.
#pragma once

#include <sys/syscall.h>

#ifdef __aarch64__

// This processor has these only under other names. No call has a negative number.
#define SYS_select (-2)
#define SYS_pause (-3)
#define SYS_poll (-4)
#define SYS_epoll_wait (-5)

#define CUDATRACE_AUDIT_ARCH AUDIT_ARCH_AARCH64
#define CUDATRACE_SHIM_LEGACY_SYSTEM_CALLS(X) X(renameat)

#else

#ifndef SYS_getrandom
#define SYS_getrandom 318
#endif
#ifndef SYS_memfd_create
#define SYS_memfd_create 319
#endif
#ifndef SYS_copy_file_range
#define SYS_copy_file_range 326
#endif
#ifndef SYS_preadv2
#define SYS_preadv2 327
#define SYS_pwritev2 328
#endif
#ifndef SYS_statx
#define SYS_statx 332
#endif
#ifndef SYS_rseq
#define SYS_rseq 334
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

#define CUDATRACE_AUDIT_ARCH AUDIT_ARCH_X86_64

// Part of CUDATRACE_SHIM_SYSTEM_CALLS: those that newer processors have only under other names.
#define CUDATRACE_SHIM_LEGACY_SYSTEM_CALLS(X) \
  X(access) X(lstat) X(mkdir) X(open) X(poll) X(readlink) X(rename) X(stat) X(unlink)

#endif
