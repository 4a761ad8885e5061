// The parts of the kernel's aarch64 interface that the headers of an old glibc lack.
#pragma once

namespace cudatrace::machine {

inline constexpr int kInstructionSize = 4;
inline constexpr int kCallNumber = 8;  // the register
inline constexpr int kLinkRegister = 30;

inline constexpr int kThreadPointerSet = 0x401;    // NT_ARM_TLS
inline constexpr int kCallNumberSet = 0x404;       // NT_ARM_SYSTEM_CALL
inline constexpr int kScalableVectorSet = 0x405;   // NT_ARM_SVE
inline constexpr int kStreamingVectorSet = 0x40b;  // NT_ARM_SSVE

inline constexpr int kSetSignalMask = 0x420b;      // PTRACE_SETSIGMASK
inline constexpr int kGetSystemCallInfo = 0x420e;  // PTRACE_GET_SYSCALL_INFO

}  // namespace cudatrace::machine
