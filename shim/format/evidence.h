// What the shim finds out after a failure, within its budget. Any of it may be missing.
#pragma once

#include "shim/format/file.h"

namespace cudatrace::format {

// The Call that a piece of evidence is about.
struct CallKey {
  Time start = 0;
  uint32_t thread = 0;
  uint32_t reserved = 0;
};

// A line of the driver's own log, written before the record of the call that caused it. Items: log.
struct DriverLog {
  static constexpr RecordType kType = RecordType::driver_log;

  Time time = 0;
  uint32_t thread = 0;
  int32_t level = 0;  // 0 error, 1 warning
  Id function = 0;    // the call in progress, or 0 when a static runtime logged a refusal of its own
  Id stack = 0;       // only in that case
};

// What one pointer argument of a failed call, or of the launches before a fault, really was.
struct Pointer {
  static constexpr RecordType kType = RecordType::pointer;

  CallKey call;
  uint64_t address = 0;
  int32_t result = 0;        // of cuPointerGetAttributes, or -1 when it could not be asked
  uint32_t memory_type = 0;  // CUmemorytype; 0 for memory that CUDA does not know
  int32_t device = -1;
  uint32_t is_managed = 0;
  uint64_t context = 0;
  uint64_t range_begin = 0;
  uint64_t range_size = 0;
  uint32_t host_readable = 0;
  uint32_t reserved = 0;
};

// For a failed launch or cuFuncSetAttribute. Items: words (CUfunction_attribute, value) for those that answered.
struct KernelAttributes {
  static constexpr RecordType kType = RecordType::kernel_attributes;

  CallKey call;
  Id kernel = 0;
  int32_t resident_blocks = -1;  // on one multiprocessor, at this launch's block size and shared memory
};

// At an out-of-memory result. Items: words (AllocationSite ID, live bytes, live count) for the largest sites.
struct MemoryState {
  static constexpr RecordType kType = RecordType::memory_state;

  CallKey call;
  int32_t device = -1;
  int32_t result = 0;  // of cuMemGetInfo, or -1 when it could not be asked
  uint64_t free_bytes = 0;
  uint64_t total_bytes = 0;
  uint64_t live_device_bytes = 0;  // ours on that device: plain, pool, physical and array memory
  uint64_t live_managed_bytes = 0;
  uint64_t live_host_bytes = 0;      // pinned and registered
  uint64_t pool_reserved_bytes = 0;  // held by the device's current pool, in use or not
  uint64_t address_space_limit = 0;  // RLIMIT_AS; all ones for none
  uint64_t address_space_used = 0;
  uint64_t locked_limit = 0;  // RLIMIT_MEMLOCK
  uint64_t host_total_bytes = 0;
  uint64_t host_available_bytes = 0;
};

// One GPU as NVML sees it, whatever CUDA_VISIBLE_DEVICES says. A value that it would not give is -1.
// Items: name, identity (the UUID), text (the PCI address), words (pid, used bytes of each compute process).
// The pids are the host's, so inside a container ours may not be among them.
struct GpuHealth {
  static constexpr RecordType kType = RecordType::gpu_health;

  CallKey call;
  int32_t index = 0;
  int32_t result = 0;  // nvmlReturn_t of getting its handle: 15 for a GPU that fell off the bus
  int64_t total_bytes = -1;
  int64_t used_bytes = -1;  // includes what the driver reserves
  int64_t compute_mode = -1;
  int64_t uncorrected_ecc_errors = -1;
};

// The messages of the driver's compiler or linker. Items: log (the errors, then the information).
struct JitLog {
  static constexpr RecordType kType = RecordType::jit_log;

  CallKey call;
  Id image = 0;  // 0 for a link of several. Written once for each image: it holds for that image's later failures too
  int32_t result = 0;
  uint32_t replayed = 0;  // 0: read from the program's own buffer
  uint32_t reserved = 0;
};

// What the kernel address in a failed call is: a runtime call's `func`, or a handle that the driver never gave out.
// Items: name (mangled, when it is registered).
struct HostFunction {
  static constexpr RecordType kType = RecordType::host_function;
  enum class Registered : uint32_t { unseen = 0, yes = 1, no = 2 };  // unseen: a static runtime's are invisible

  CallKey call;
  Location location = 0;
  Registered registered = Registered::unseen;
  Id image = 0;
};

// Under --sync, how the wait for one launch ended.
struct Wait {
  static constexpr RecordType kType = RecordType::wait;

  CallKey call;
  Time end = 0;
  int32_t result = 0;  // of cuStreamQuery: 600 when the deadline passed
  uint32_t reserved = 0;
};

// One run of a compiler. For nvcc and its tools it is in the trace of their own process, whose argv are the options.
// Items: name (the tool: "nvrtc", "nvJitLink", "nvcc", "ptxas", "cicc"...), argument (each option), log, text (the
// version), words (the architectures that it supports), then for each input a path followed by its source, if kept.
struct Compilation {
  static constexpr RecordType kType = RecordType::compilation;

  CallKey call;        // thread 0 for a compiler process
  int32_t result = 0;  // the library's result or the exit status
  Id binary = 0;       // the compiler
};

}  // namespace cudatrace::format
