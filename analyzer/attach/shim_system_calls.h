// The system calls that attaching adds to a process: those of the trampoline, the loader, and the shim with the
// libraries that it opens. A test records under a seccomp filter that kills for any other. This is also read as C.
#pragma once

#include "analyzer/attach/arch/system_calls.h"

// clang-format off
#define CUDATRACE_SHIM_SYSTEM_CALLS(X)                                                                                \
  CUDATRACE_SHIM_LEGACY_SYSTEM_CALLS(X)                                                                               \
  X(brk) X(clock_gettime) X(clock_nanosleep) X(clone) X(clone3) X(close) X(exit) X(exit_group) X(faccessat)           \
  X(fallocate) X(fcntl) X(fstat) X(fstatfs) X(ftruncate) X(futex) X(getcwd) X(getdents64) X(geteuid) X(getpid)        \
  X(getppid) X(getrandom) X(getrlimit) X(gettid) X(getuid) X(ioctl) X(lseek) X(madvise) X(memfd_create) X(mincore)    \
  X(mkdirat) X(mmap) X(mprotect) X(mremap) X(msync) X(munmap) X(nanosleep) X(newfstatat) X(openat) X(ppoll) X(prctl)  \
  X(pread64) X(prlimit64) X(process_vm_readv) X(pwrite64) X(read) X(readlinkat) X(restart_syscall) X(rseq)            \
  X(rt_sigaction) X(rt_sigprocmask) X(sched_getaffinity) X(sched_yield) X(set_robust_list) X(sigaltstack) X(statfs)   \
  X(statx) X(syslog) X(uname) X(unlinkat) X(write)
// clang-format on
