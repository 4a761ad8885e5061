#include "tests/fake/runtime/runtime.h"

#include <dlfcn.h>

#include <array>
#include <atomic>
#include <string>
#include <utility>

namespace cudatrace::fake {
namespace {

thread_local cudaError_t last_error = cudaSuccess;
thread_local int current_device = 0;
std::array<std::atomic<CUcontext>, 16> primary_contexts;

void* driver_library() {
  static void* const library = dlopen("libcuda.so.1", RTLD_NOW);
  return library;
}

// A real runtime fetches hundreds of entry points and the private tables before it starts, and is known by that.
[[maybe_unused]] void fetch_entry_points() {
  driver_function("cuGetExportTable");
  for (int i = 0; i < 200; ++i) driver_function("cuCtxGetCurrent");
}

int start_driver() {
  if (driver_library() == nullptr) return cudaErrorInsufficientDriver;
  const auto get_version =
      reinterpret_cast<decltype(&cuDriverGetVersion)>(dlsym(driver_library(), "cuDriverGetVersion"));
  int version = 0;
  if (const CUresult result = get_version(&version)) return result;
  if (version / 1000 < kRuntimeVersion / 1000) return cudaErrorInsufficientDriver;
  if constexpr (kRuntimeVersion < 12000) fetch_entry_points();
  return DRIVER(cuInit)(0);
}

int enter_driver() {
  static const int result = start_driver();
  return result;
}

int device_count() {
  static const int count = [] {
    int found = 0;
    DRIVER(cuDeviceGetCount)(&found);
    return found;
  }();
  return count;
}

int bind_primary_context() {
  CUcontext context = primary_contexts.at(current_device);
  if (context == nullptr) {
    RUNTIME_TRY(DRIVER(cuDevicePrimaryCtxRetain)(&context, current_device));
    primary_contexts.at(current_device) = context;
  }
  return DRIVER(cuCtxSetCurrent)(context);
}

CUdeviceptr device_address(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

}  // namespace

void* driver_function(const char* name) {
  using Resolver = CUresult (*)(const char*, void**, int, cuuint64_t, void*);
  static const auto resolver = reinterpret_cast<Resolver>(
      dlsym(driver_library(), kRuntimeVersion >= 12000 ? "cuGetProcAddress_v2" : "cuGetProcAddress"));
  // cuda.h has no macro for the 13.0 signature of this one, and a minor version never asks for more than x.0 offers.
  const int version = std::string(name) == "cuCtxSynchronize" ? 2000 : kRuntimeVersion / 1000 * 1000;
  void* function = nullptr;
  resolver(name, &function, version, 0, nullptr);
  return function;
}

cudaError_t finish(int result) {
  const auto error = static_cast<cudaError_t>(result);
  if (error != cudaSuccess && error != cudaErrorNotReady) last_error = error;
  return error;
}

int enter_context() {
  RUNTIME_TRY(enter_driver());
  CUcontext context = nullptr;
  RUNTIME_TRY(DRIVER(cuCtxGetCurrent)(&context));
  return context != nullptr ? 0 : bind_primary_context();
}

extern "C" {

cudaError_t cudaGetLastError() { return std::exchange(last_error, cudaSuccess); }
cudaError_t cudaPeekAtLastError() { return last_error; }
const char* cudaGetErrorString(cudaError_t error) { return error == cudaSuccess ? "no error" : "an error"; }

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = kRuntimeVersion;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceCount(int* count) {
  RUNTIME_TRY(enter_driver());
  *count = device_count();
  return cudaSuccess;
}

cudaError_t cudaGetDevice(int* device) {
  RUNTIME_TRY(enter_driver());
  *device = current_device;
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  RUNTIME_TRY(enter_driver());
  if (device < 0 || device >= device_count()) return finish(cudaErrorInvalidDevice);
  current_device = device;
  return finish(bind_primary_context());
}

cudaError_t cudaDeviceSynchronize() {
  RUNTIME_TRY(enter_context());
  return finish(DRIVER(cuCtxSynchronize)());
}

cudaError_t cudaDeviceReset() {
  RUNTIME_TRY(enter_driver());
  RUNTIME_TRY(DRIVER(cuDevicePrimaryCtxReset)(current_device));
  primary_contexts.at(current_device) = nullptr;
  return finish(DRIVER(cuCtxSetCurrent)(nullptr));
}

cudaError_t cudaMemGetInfo(size_t* free, size_t* total) {
  RUNTIME_TRY(enter_context());
  return finish(DRIVER(cuMemGetInfo)(free, total));
}

cudaError_t cudaMalloc(void** out, size_t size) {
  RUNTIME_TRY(enter_context());
  return finish(DRIVER(cuMemAlloc)(reinterpret_cast<CUdeviceptr*>(out), size));
}

cudaError_t cudaFree(void* pointer) {
  RUNTIME_TRY(enter_context());
  return pointer == nullptr ? cudaSuccess : finish(DRIVER(cuMemFree)(device_address(pointer)));
}

cudaError_t cudaMemset(void* pointer, int value, size_t size) {
  RUNTIME_TRY(enter_context());
  return finish(DRIVER(cuMemsetD8)(device_address(pointer), static_cast<unsigned char>(value), size));
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t size, cudaMemcpyKind kind) {
  RUNTIME_TRY(enter_context());
  switch (kind) {
    case cudaMemcpyHostToDevice:
      return finish(DRIVER(cuMemcpyHtoD)(device_address(to), from, size));
    case cudaMemcpyDeviceToHost:
      return finish(DRIVER(cuMemcpyDtoH)(to, device_address(from), size));
    case cudaMemcpyDeviceToDevice:
      return finish(DRIVER(cuMemcpyDtoD)(device_address(to), device_address(from), size));
    case cudaMemcpyHostToHost:
    case cudaMemcpyDefault:
      return finish(DRIVER(cuMemcpy)(device_address(to), device_address(from), size));
  }
  return finish(cudaErrorInvalidMemcpyDirection);
}

cudaError_t cudaMemcpy2D(void* to, size_t to_pitch, const void* from, size_t from_pitch, size_t width, size_t height,
                         cudaMemcpyKind /*kind*/) {
  RUNTIME_TRY(enter_context());
  if (width > to_pitch || width > from_pitch) return finish(cudaErrorInvalidPitchValue);
  const CUDA_MEMCPY2D copy{.srcMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .srcDevice = device_address(from),
                           .srcPitch = from_pitch,
                           .dstMemoryType = CU_MEMORYTYPE_UNIFIED,
                           .dstDevice = device_address(to),
                           .dstPitch = to_pitch,
                           .WidthInBytes = width,
                           .Height = height};
  return finish(DRIVER(cuMemcpy2D)(&copy));
}

}  // extern "C"

}  // namespace cudatrace::fake
