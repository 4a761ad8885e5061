#include <unistd.h>

#include <algorithm>

#include "tests/fake/driver/counter.h"
#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

// Trivially destructible, so that it still works in exit handlers.
struct ContextStack {
  std::array<Context*, 16> entries;
  size_t depth;
};
thread_local ContextStack context_stack;

CUresult activate(Context& context, Device& device) {
  static uint64_t generations = 0;
  const int mode = device.attributes[CU_DEVICE_ATTRIBUTE_COMPUTE_MODE];
  if (mode == CU_COMPUTEMODE_PROHIBITED ||
      (mode == CU_COMPUTEMODE_EXCLUSIVE_PROCESS && device.gpu->held_by_others > 0)) {
    return CUDA_ERROR_DEVICE_UNAVAILABLE;
  }
  const uint64_t overhead = device.gpu->memory / 160;  // about half a gigabyte on an 80 GB card
  FAKE_TRY(device.take(overhead));
  context.device = &device;
  context.overhead = overhead;
  context.stack_bytes = 1024;
  context.pending_fault = context.reported_fault = CUDA_SUCCESS;
  context.stuck_stream = nullptr;
  context.legacy_stream.context = context.per_thread_stream.context = &context;
  open_channels(context);
  context.generation = ++generations;
  return CUDA_SUCCESS;
}

void deactivate(Context* context) {
  if (context == nullptr || context->generation == 0) return;
  free_memory_of(*context);
  close_channels(*context);
  context->device->used -= context->overhead;
  context->generation = 0;
}

CUresult push(Context* context) {
  if (context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  context_stack.entries.at(context_stack.depth++) = context;
  return CUDA_SUCCESS;
}

}  // namespace

Context* current_context() {
  const ContextStack& stack = context_stack;
  return stack.depth == 0 ? nullptr : stack.entries[stack.depth - 1];
}

void Owned::join_current_context() {
  context = current_context();
  generation = context->generation;
}

bool Owned::outlived_context() const { return context != nullptr && context->generation != generation; }

CUresult take_for_context(uint64_t bytes) {
  const auto lock = lock_driver();
  FAKE_TRY(current_context()->device->take(bytes));
  current_context()->overhead += bytes;
  return CUDA_SUCCESS;
}

CUresult synchronize(const Stream* stream) {
  Context& context = *current_context();
  const auto is_stuck = [&] {
    const Stream* stuck = context.stuck_stream;
    return stuck != nullptr && (stream == nullptr || stream == stuck);
  };
  while (is_stuck()) usleep(1000);
  ++context.waits;
  const CUresult fault = context.pending_fault;
  if (fault != CUDA_SUCCESS) context.reported_fault = fault;
  return fault;
}

FAKE_API cuDevicePrimaryCtxRetain(CUcontext* context, CUdevice ordinal) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  Device* device = find_device(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  if (device->primary == nullptr) device->primary = Handles<Context>::create();
  if (device->primary->generation == 0) FAKE_TRY(activate(*device->primary, *device));
  ++device->primary_retains;
  return store_handle(context, device->primary);
}

FAKE_API cuDevicePrimaryCtxRelease_v2(CUdevice ordinal) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  Device* device = find_device(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  if (device->primary_retains == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (--device->primary_retains == 0) deactivate(device->primary);
  return CUDA_SUCCESS;
}

FAKE_API cuDevicePrimaryCtxReset_v2(CUdevice ordinal) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  const Device* device = find_device(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  deactivate(device->primary);
  return CUDA_SUCCESS;
}

FAKE_API cuDevicePrimaryCtxGetState(CUdevice ordinal, unsigned* flags, int* active) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  const Device* device = find_device(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  FAKE_TRY(store(flags, 0));
  return store(active, device->primary != nullptr && device->primary->generation != 0);
}

FAKE_API cuCtxCreate_v2(CUcontext* out, unsigned /*flags*/, CUdevice ordinal) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  Device* device = find_device(ordinal);
  if (device == nullptr) return CUDA_ERROR_INVALID_DEVICE;
  Context* context = Handles<Context>::create();
  FAKE_TRY(activate(*context, *device));
  FAKE_TRY(store_handle(out, context));
  return push(context);
}

FAKE_API cuCtxCreate_v4(CUcontext* out, CUctxCreateParams* /*parameters*/, unsigned flags, CUdevice ordinal) {
  return cuCtxCreate_v2(out, flags, ordinal);
}

// The handle stays valid, since other threads may still have it current.
FAKE_API cuCtxDestroy_v2(CUcontext handle) {
  FAKE_ENTER(init);
  const auto lock = lock_driver();
  Context* context = Handles<Context>::find(handle);
  if (context == nullptr || context->generation == 0 || context == context->device->primary) {
    return CUDA_ERROR_INVALID_CONTEXT;
  }
  deactivate(context);
  if (current_context() == context) --context_stack.depth;
  return CUDA_SUCCESS;
}

FAKE_API cuCtxPushCurrent_v2(CUcontext handle) {
  FAKE_ENTER(init);
  return push(Handles<Context>::find(handle));
}

FAKE_API cuCtxPopCurrent_v2(CUcontext* popped) {
  FAKE_ENTER(init);
  if (context_stack.depth == 0) return CUDA_ERROR_INVALID_CONTEXT;
  if (popped != nullptr) store_handle(popped, current_context());
  --context_stack.depth;
  return CUDA_SUCCESS;
}

FAKE_API cuCtxSetCurrent(CUcontext handle) {
  FAKE_ENTER(init);
  Context* context = Handles<Context>::find(handle);
  if (handle != nullptr && context == nullptr) return CUDA_ERROR_INVALID_CONTEXT;
  if (context_stack.depth > 0) --context_stack.depth;
  return context == nullptr ? CUDA_SUCCESS : push(context);
}

FAKE_API cuCtxGetCurrent(CUcontext* context) {
  FAKE_ENTER(init);
  return store_handle(context, current_context());
}

FAKE_API cuCtxGetDevice(CUdevice* device) {
  FAKE_ENTER(context);
  return store(device, current_context()->device->ordinal);
}

FAKE_API cuCtxGetDevice_v2(CUdevice* device, CUcontext handle) {
  if (handle == nullptr) return cuCtxGetDevice(device);
  FAKE_ENTER(init);
  const Context* context = Handles<Context>::find(handle);
  return context == nullptr ? CUDA_ERROR_INVALID_CONTEXT : store(device, context->device->ordinal);
}

FAKE_API cuCtxSynchronize() {
  FAKE_ENTER(healthy_context);
  FAKE_TRY(check_context_is_not_capturing());
  return synchronize();
}

FAKE_API cuCtxSynchronize_v2(CUcontext handle) {
  if (handle == nullptr) return cuCtxSynchronize();
  FAKE_TRY(push(Handles<Context>::find(handle)));
  const CUresult result = cuCtxSynchronize();
  --context_stack.depth;
  return result;
}

FAKE_API cuCtxGetLimit(size_t* value, CUlimit limit) {
  FAKE_ENTER(healthy_context);
  return limit == CU_LIMIT_STACK_SIZE ? store(value, current_context()->stack_bytes.load())
                                      : CUDA_ERROR_UNSUPPORTED_LIMIT;
}

FAKE_API cuCtxEnablePeerAccess(CUcontext /*peer*/, unsigned /*flags*/) {
  FAKE_ENTER(healthy_context);
  return CUDA_ERROR_PEER_ACCESS_UNSUPPORTED;
}

}  // namespace cudatrace::fake
