// Whether a thread's seccomp filter would end the process for a system call. It is never found out by trying there.
#pragma once

#include <sys/types.h>

#include <optional>
#include <span>

struct sock_filter;

namespace cudatrace::seccomp {

// Whether the thread has no filter, has that of this process, or has one that this process has the rights to read.
bool can_be_known(pid_t thread);

// The first of the calls that may kill or raise SIGSYS. An error is no harm. A filter that is not this process's own
// can be read only while the thread is a stopped Tracee, and every call counts as fatal under one that cannot be read.
std::optional<size_t> first_fatal_call(pid_t thread, std::span<const long> calls);
inline bool allows(pid_t thread, long call) { return !first_fatal_call(thread, {&call, 1}); }

// Whether any arguments make this program kill for the call.
bool may_kill(std::span<const sock_filter> program, long call);

}  // namespace cudatrace::seccomp
