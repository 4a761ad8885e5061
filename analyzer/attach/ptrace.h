// The ptrace system call itself.
#pragma once

#include <sys/syscall.h>
#include <sys/types.h>
#include <sys/uio.h>
#include <unistd.h>

#include <cstdint>

namespace cudatrace {

inline bool request_ptrace(int request, pid_t thread, uint64_t address = 0, uint64_t data = 0) {
  return syscall(SYS_ptrace, request, thread, address, data) >= 0;
}

// Returns how many bytes were read or written, which is 0 on failure.
template <class Set>
size_t transfer_register_set(int request, pid_t thread, int kind, Set& set) {
  iovec place{&set, sizeof set};
  return request_ptrace(request, thread, kind, reinterpret_cast<uint64_t>(&place)) ? place.iov_len : 0;
}

}  // namespace cudatrace
