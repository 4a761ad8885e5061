// The things that handles point to.
#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <list>
#include <new>
#include <optional>
#include <vector>

#include "tests/fake/driver/entry.h"
#include "tests/fake/driver/image.h"

namespace cudatrace::fake {

// Fixed storage, so that any value can be checked for being a live handle without a lock. Nothing is destroyed at exit.
template <class T>
class Handles {
 public:
  static T* create() {
    const auto lock = lock_driver();
    for (size_t tries = 0; tries < kCapacity; ++tries) {
      const size_t index = next_++ % kCapacity;
      if (live_[index]) continue;
      T* object = new (storage_.data() + index * sizeof(T)) T();
      live_[index] = true;
      return object;
    }
    std::abort();
  }

  static T* find(const void* handle) {
    const size_t offset = offset_of(handle);
    if (offset >= storage_.size() || offset % sizeof(T) != 0 || !live_[offset / sizeof(T)]) return nullptr;
    return reinterpret_cast<T*>(storage_.data() + offset);
  }

  static void destroy(T* object) {
    const auto lock = lock_driver();
    live_[offset_of(object) / sizeof(T)] = false;
    object->~T();
  }

 private:
  static size_t offset_of(const void* handle) {
    return reinterpret_cast<uintptr_t>(handle) - reinterpret_cast<uintptr_t>(storage_.data());
  }

  static constexpr size_t kCapacity = 16384;
  alignas(T) static inline std::array<std::byte, kCapacity * sizeof(T)> storage_;
  static inline std::array<std::atomic<bool>, kCapacity> live_;
  static inline size_t next_ = 0;
};

template <class Handle>
CUresult store_handle(Handle* out, void* object) {
  return store(out, static_cast<Handle>(object));
}

struct Context;
struct Capture;
struct Channels;
struct Queue;

// Part of a context, until that is reset or destroyed.
struct Owned {
  Context* context = nullptr;
  uint64_t generation = 0;

  void join_current_context();
  [[nodiscard]] bool outlived_context() const;
};

template <class T>
T* create_owned() {
  T* object = Handles<T>::create();
  object->join_current_context();
  return object;
}

template <class T>
T* find_owned(const void* handle) {
  T* object = Handles<T>::find(handle);
  return object == nullptr || object->outlived_context() ? nullptr : object;
}

struct Device {
  const GpuSetup* gpu = nullptr;
  CUdevice ordinal = 0;
  std::array<int, CU_DEVICE_ATTRIBUTE_MAX> attributes{};
  std::atomic<uint64_t> used = 0;
  Context* primary = nullptr;
  int primary_retains = 0;
  uint64_t pool_used = 0;
  uint64_t pool_reserved = 0;

  [[nodiscard]] uint64_t free_bytes() const { return gpu->memory - gpu->held_by_others - used; }
  CUresult take(uint64_t bytes);
};

// A stream's handle points to this first.
struct StreamHead {
  Queue* queue = nullptr;
};

struct Stream : StreamHead, Owned {
  unsigned flags = 0;
  std::atomic<bool> busy = false;  // the first query after a launch finds it still running
  std::atomic<Capture*> capture = nullptr;
  bool ahead_of_origin = false;  // holds captured work that the capture's first stream has not waited for
};

// A store that the GPU makes in stream order, or one side of a copy, which only needs its memory to be there.
struct Access {
  CUdeviceptr address = 0;
  uint32_t value = 0;
  uint64_t copied_bytes = 0;
};

struct Context {
  Device* device = nullptr;
  std::atomic<uint64_t> generation = 0;  // 0 while destroyed
  uint64_t overhead = 0;                 // its own memory, with module data and kernel stacks
  std::atomic<uint64_t> stack_bytes = 0;
  Stream legacy_stream;
  Stream per_thread_stream;
  std::atomic<Channels*> channels = nullptr;
  std::atomic<uint64_t> waits = 0;
  std::atomic<CUresult> pending_fault = CUDA_SUCCESS;
  std::atomic<CUresult> reported_fault = CUDA_SUCCESS;
  std::atomic<const Stream*> stuck_stream = nullptr;  // runs a kernel that waits for a later one
  std::vector<Access> accesses_behind_stuck_kernel;
};

struct Kernel;

// A library is a module with no context.
struct Module : Owned {
  Loaded loaded;
  std::vector<Kernel*> kernels;
  std::map<std::string, CUdeviceptr> globals;
  std::atomic<bool> resident = false;
  std::vector<Module*> instances;  // of a library, one for each context that asked
};

struct Launch;
using Effect = CUresult (*)(const Launch&);

struct Kernel : Owned {
  Module* module = nullptr;
  const KernelCode* code = nullptr;
  Effect effect = nullptr;
  CUresult injected_fault = CUDA_SUCCESS;
  std::atomic<int> dynamic_shared_limit = 0;
};

struct Launch {
  const Kernel* kernel = nullptr;
  Stream* stream = nullptr;
  std::array<uint64_t, 4> arguments{};  // the first few, and only for a kernel with an effect
};

// A kernel, or an access where `launch` has none.
struct Node {
  Launch launch;
  Access access;
};

struct Graph {
  std::list<Node> nodes;
  std::vector<std::pair<Node*, Node*>> edges;

  // Each node comes after all those that it depends on.
  [[nodiscard]] std::vector<Node> in_order() const;
};

CUresult open_devices();
Device* find_device(CUdevice ordinal);

Context* current_context();
CUresult take_for_context(uint64_t bytes);

// Waits for one stream, or for all, and reports a fault that was pending.
CUresult synchronize(const Stream* stream = nullptr);

// Finds the stream that work is being put on, and applies the rules of capture to it.
CUresult stream_for_work(CUstream handle, Stream*& stream);
Stream* find_stream(CUstream handle);
CUresult apply_capture_rules(Stream& stream);
CUresult wait_in_capture(Stream& waiter, Capture& capture, Stream& recorder);
CUresult invalidate(Capture& capture, CUresult code);
CUresult check_unsafe_during_capture();
CUresult check_context_is_not_capturing();
void add_to_capture(Stream& stream, const Node& node);

CUresult make_resident(Module& module);
Effect effect_of(const std::string& mangled_name);
CUresult describe_launch(CUfunction function, void** parameters, void** extra, Launch& launch);
void execute(const Launch& launch);
void execute(const Access& access, const Stream& stream);

}  // namespace cudatrace::fake
