// Registration and launches.
#include <map>
#include <mutex>
#include <set>

#include "tests/fake/export_table.h"
#include "tests/fake/runtime/runtime.h"

namespace cudatrace::fake {
namespace {

struct Registration {
  const void* wrapper = nullptr;  // first, since the real handle points to it
  CUlibrary library = nullptr;
};

struct RegisteredKernel {
  Registration* registration = nullptr;
  const char* name = nullptr;
  CUfunction function = nullptr;
};

struct Registry {
  std::mutex mutex;
  std::set<const void*> variables;
  std::map<const void*, RegisteredKernel> kernels;
};

Registry& registry() {
  static auto* const instance = new Registry;
  return *instance;
}

struct Configuration {
  dim3 grid;
  dim3 block;
  size_t shared;
  cudaStream_t stream;
};
thread_local Configuration pushed_configuration;

int load_kernel(RegisteredKernel& kernel) {
  Registration& image = *kernel.registration;
  CUmodule module = nullptr;
  if constexpr (kRuntimeVersion < 12000) {
    // Version 11 loads through a private table, out of the shim's sight.
    const void* load = nullptr;
    RUNTIME_TRY(DRIVER(cuGetExportTable)(&load, &kModuleLoaderTable));
    RUNTIME_TRY(reinterpret_cast<decltype(&cuModuleLoadData)>(const_cast<void*>(load))(&module, image.wrapper));
    return DRIVER(cuModuleGetFunction)(&kernel.function, module, kernel.name);
  }
  if (image.library == nullptr) {
    RUNTIME_TRY(DRIVER(cuLibraryLoadData)(&image.library, image.wrapper, nullptr, nullptr, 0, nullptr, nullptr, 0));
  }
  if constexpr (kRuntimeVersion >= 13000) {
    return DRIVER(cuLibraryGetKernel)(reinterpret_cast<CUkernel*>(&kernel.function), image.library, kernel.name);
  }
  RUNTIME_TRY(DRIVER(cuLibraryGetModule)(&module, image.library));
  return DRIVER(cuModuleGetFunction)(&kernel.function, module, kernel.name);
}

// Version 13 hands the driver whatever it does not know.
int find_function(const void* stub, CUfunction& function) {
  RUNTIME_TRY(enter_context());
  const std::lock_guard lock(registry().mutex);
  const auto found = registry().kernels.find(stub);
  if (found == registry().kernels.end()) {
    function = static_cast<CUfunction>(const_cast<void*>(stub));
    return kRuntimeVersion >= 13000 ? cudaSuccess : cudaErrorInvalidDeviceFunction;
  }
  if (found->second.function == nullptr) RUNTIME_TRY(load_kernel(found->second));
  function = found->second.function;
  return cudaSuccess;
}

bool is_valid_shape(dim3 grid, dim3 block) {
  const uint64_t threads = uint64_t{block.x} * block.y * block.z;
  return threads > 0 && threads <= 1024 && block.z <= 64 && grid.x > 0 && grid.y - 1 < 65535 && grid.z - 1 < 65535;
}

cudaError_t launch(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared, cudaStream_t stream) {
  CUfunction function = nullptr;
  RUNTIME_TRY(find_function(stub, function));
  if (kRuntimeVersion < 13000 && !is_valid_shape(grid, block)) return finish(cudaErrorInvalidConfiguration);
  return finish(DRIVER(cuLaunchKernel)(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                       static_cast<unsigned>(shared), stream, arguments, nullptr));
}

}  // namespace

extern "C" {

void** __cudaRegisterFatBinary(void* wrapper) { return reinterpret_cast<void**>(new Registration{wrapper}); }
void __cudaRegisterFatBinaryEnd(void** /*handle*/) {}
char __cudaInitModule(void** /*handle*/) { return 1; }

void __cudaUnregisterFatBinary(void** handle) {
  const auto* registration = reinterpret_cast<Registration*>(handle);
  if (registration->library != nullptr) DRIVER(cuLibraryUnload)(registration->library);
  const std::lock_guard lock(registry().mutex);
  std::erase_if(registry().kernels, [&](const auto& entry) { return entry.second.registration == registration; });
  delete registration;
}

void __cudaRegisterFunction(void** handle, const char* stub, char* /*device_function*/, const char* name, int /*limit*/,
                            uint3* /*thread*/, uint3* /*block*/, dim3* /*block_size*/, dim3* /*grid_size*/,
                            int* /*warp_size*/) {
  const std::lock_guard lock(registry().mutex);
  registry().kernels[stub] = {reinterpret_cast<Registration*>(handle), name};
}

void __cudaRegisterVar(void** /*handle*/, char* host, char* /*device*/, const char* /*name*/, int /*is_extern*/,
                       size_t /*size*/, int /*is_constant*/, int /*is_global*/) {
  const std::lock_guard lock(registry().mutex);
  registry().variables.insert(host);
}

// Only the symbol is checked: the fake GPU holds no data.
cudaError_t cudaMemcpyToSymbol(const void* symbol, const void* /*from*/, size_t /*size*/, size_t /*offset*/,
                               cudaMemcpyKind /*kind*/) {
  RUNTIME_TRY(enter_context());
  const std::lock_guard lock(registry().mutex);
  return finish(registry().variables.contains(symbol) ? cudaSuccess : cudaErrorInvalidSymbol);
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared, cudaStream_t stream) {
  pushed_configuration = {grid, block, shared, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared, cudaStream_t* stream) {
  *grid = pushed_configuration.grid;
  *block = pushed_configuration.block;
  *shared = pushed_configuration.shared;
  *stream = pushed_configuration.stream;
  return cudaSuccess;
}

cudaError_t cudaLaunchKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                             cudaStream_t stream) {
  return launch(stub, grid, block, arguments, shared, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* stub, dim3 grid, dim3 block, void** arguments, size_t shared,
                                        cudaStream_t stream) {
  CUfunction function = nullptr;
  RUNTIME_TRY(find_function(stub, function));
  return finish(DRIVER(cuLaunchCooperativeKernel)(function, grid.x, grid.y, grid.z, block.x, block.y, block.z,
                                                  static_cast<unsigned>(shared), stream, arguments));
}

cudaError_t cudaFuncSetAttribute(const void* stub, cudaFuncAttribute attribute, int value) {
  CUfunction function = nullptr;
  RUNTIME_TRY(find_function(stub, function));
  const auto key = static_cast<CUfunction_attribute>(attribute);
  if (kRuntimeVersion < 13000) return finish(DRIVER(cuFuncSetAttribute)(function, key, value));
  return finish(DRIVER(cuKernelSetAttribute)(key, value, reinterpret_cast<CUkernel>(function), 0));
}

#if FAKE_CUDART_VERSION >= 13000
// nvcc's stub asks once and ignores the result. After a failure the handle is the stub, so the launch fails alike.
cudaError_t __cudaGetKernel(cudaKernel_t* kernel, const void* stub) {
  auto function = static_cast<CUfunction>(const_cast<void*>(stub));
  const int result = find_function(stub, function);
  *kernel = reinterpret_cast<cudaKernel_t>(function);
  return finish(result);
}

cudaError_t __cudaLaunchKernel(cudaKernel_t kernel, dim3 grid, dim3 block, void** arguments, size_t shared,
                               cudaStream_t stream) {
  return launch(kernel, grid, block, arguments, shared, stream);
}
#endif

}  // extern "C"

}  // namespace cudatrace::fake
