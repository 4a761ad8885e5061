// The result codes that rules reason about. The driver and the runtime share their numbers.
#pragma once

#include "analyzer/trace/call.h"

namespace cudatrace::result {

inline constexpr int kUnseen = -1;  // a static runtime refused the call, and only the driver's log shows it
inline constexpr int kInvalidValue = 1;
inline constexpr int kOutOfMemory = 2;
inline constexpr int kNotInitialized = 3;
inline constexpr int kDeinitialized = 4;
inline constexpr int kInvalidConfiguration = 9;
inline constexpr int kInvalidPitch = 12;
inline constexpr int kInvalidSymbol = 13;
inline constexpr int kInvalidDevicePointer = 17;
inline constexpr int kInvalidMemcpyDirection = 21;
inline constexpr int kStubLibrary = 34;
inline constexpr int kInsufficientDriver = 35;
inline constexpr int kCallRequiresNewerDriver = 36;
inline constexpr int kDeviceUnavailable = 46;
inline constexpr int kInvalidDeviceFunction = 98;
inline constexpr int kNoDevice = 100;
inline constexpr int kInvalidDevice = 101;
inline constexpr int kInvalidImage = 200;
inline constexpr int kInvalidContext = 201;
inline constexpr int kNoBinaryForGpu = 209;
inline constexpr int kEccUncorrectable = 214;
inline constexpr int kContextAlreadyInUse = 216;
inline constexpr int kInvalidPtx = 218;
inline constexpr int kNvlinkUncorrectable = 220;
inline constexpr int kJitCompilerNotFound = 221;
inline constexpr int kUnsupportedPtxVersion = 222;
inline constexpr int kJitDisabled = 223;
inline constexpr int kContained = 226;
inline constexpr int kInvalidSource = 300;
inline constexpr int kFileNotFound = 301;
inline constexpr int kSharedObjectSymbolNotFound = 302;
inline constexpr int kOperatingSystem = 304;
inline constexpr int kInvalidHandle = 400;
inline constexpr int kIllegalState = 401;
inline constexpr int kNotFound = 500;
inline constexpr int kNotReady = Call::kNotReady;
inline constexpr int kIllegalAddress = 700;
inline constexpr int kLaunchOutOfResources = 701;
inline constexpr int kLaunchTimeout = 702;
inline constexpr int kContextDestroyed = 709;
inline constexpr int kAssert = 710;
inline constexpr int kHardwareStackError = 714;
inline constexpr int kIllegalInstruction = 715;
inline constexpr int kMisalignedAddress = 716;
inline constexpr int kInvalidAddressSpace = 717;
inline constexpr int kInvalidPc = 718;
inline constexpr int kLaunchFailed = 719;
inline constexpr int kCooperativeLaunchTooLarge = 720;
inline constexpr int kTensorMemoryLeak = 721;
inline constexpr int kNotPermitted = 800;
inline constexpr int kNotSupported = 801;
inline constexpr int kSystemNotReady = 802;
inline constexpr int kDriverMismatch = 803;
inline constexpr int kCompatNotSupported = 804;
inline constexpr int kMpsConnectionFailed = 805;
inline constexpr int kMpsClientTerminated = 810;
inline constexpr int kCaptureUnsupported = 900;
inline constexpr int kCaptureInvalidated = 901;
inline constexpr int kCaptureUnjoined = 904;
inline constexpr int kCaptureImplicit = 906;
inline constexpr int kCaptureWrongThread = 908;
inline constexpr int kInvalidClusterSize = 912;
inline constexpr int kUnknown = 999;

constexpr bool is_hardware(int code) {
  return code == kEccUncorrectable || code == kNvlinkUncorrectable || code == kContained;
}

constexpr bool is_kernel_fault(int code) {
  return code == kIllegalAddress || code == kLaunchTimeout || code == kAssert || code == kTensorMemoryLeak ||
         (code >= kHardwareStackError && code <= kLaunchFailed);
}

// It comes from earlier work on the GPU, and every later call in that context returns it too.
constexpr bool is_sticky(int code) { return is_kernel_fault(code) || is_hardware(code); }

constexpr bool is_capture(int code) { return code >= kCaptureUnsupported && code <= kCaptureWrongThread; }
constexpr bool is_mps(int code) { return code >= kMpsConnectionFailed && code <= kMpsClientTerminated; }

}  // namespace cudatrace::result
