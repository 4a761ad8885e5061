// Modules load at once. A library accepts any real image, and fails when something in it is first needed.
#include <algorithm>

#include "tests/fake/driver/jit.h"
#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

Loaded compile(const void* image, size_t size, const JitOptions& options) {
  const Context* context = current_context();
  Loaded loaded = load_image(image, (context != nullptr ? context->device : find_device(0))->gpu->sm, size);
  if (const auto missing = unresolved_function(loaded); missing && loaded.result == CUDA_SUCCESS) {
    loaded = {.result = CUDA_ERROR_INVALID_PTX, .log = "ptxas fatal   : Unresolved extern function '" + *missing + "'"};
  }
  options.write_log(loaded.log);
  return loaded;
}

// The real log says this for a PTX error too.
CUresult check_loaded(const Loaded& loaded) {
  if (loaded.result == CUDA_SUCCESS) return CUDA_SUCCESS;
  return refuse(loaded.result, "No device code available for GPU ISA " + std::to_string(find_device(0)->gpu->sm));
}

Module* fill_module(Module* module, Loaded loaded) {
  module->loaded = std::move(loaded);
  for (const KernelCode& code : module->loaded.kernels) {
    Kernel* kernel = module->kernels.emplace_back(Handles<Kernel>::create());
    static_cast<Owned&>(*kernel) = *module;
    kernel->module = module;
    kernel->code = &code;
    kernel->effect = effect_of(code.name);
    kernel->injected_fault = static_cast<CUresult>(setup().faults.number(code.name, 0));
    kernel->dynamic_shared_limit =
        find_device(0)->attributes[CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK] - code.static_shared_bytes;
  }
  return module;
}

CUresult load_module(CUmodule* out, const void* image, size_t size, const JitOptions& options) {
  FAKE_TRY(options.check());
  Loaded loaded = compile(image, size, options);
  FAKE_TRY(check_loaded(loaded));
  return store_handle(out, fill_module(create_owned<Module>(), std::move(loaded)));
}

CUresult load_library(CUlibrary* out, const void* image, size_t size, const JitOptions& options) {
  FAKE_TRY(options.check());
  Loaded loaded = compile(image, size, options);
  if (loaded.result == CUDA_ERROR_INVALID_VALUE) return loaded.result;
  return store_handle(out, fill_module(Handles<Module>::create(), std::move(loaded)));
}

CUresult find_module(const void* handle, Module*& module) {
  module = find_owned<Module>(handle);
  return module == nullptr ? CUDA_ERROR_INVALID_HANDLE : check_loaded(module->loaded);
}

template <class Handle>
CUresult find_kernel(Handle* out, const void* module_handle, const char* name) {
  Module* module = nullptr;
  FAKE_TRY(find_module(module_handle, module));
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const auto found =
      std::ranges::find_if(module->kernels, [&](const Kernel* kernel) { return kernel->code->name == name; });
  return found == module->kernels.end() ? CUDA_ERROR_NOT_FOUND : store_handle(out, *found);
}

CUresult find_global(CUdeviceptr* address, size_t* size, const void* module_handle, const char* name) {
  Module* module = nullptr;
  FAKE_TRY(find_module(module_handle, module));
  if (name == nullptr) return CUDA_ERROR_INVALID_VALUE;
  if (!module->loaded.variable_sizes.contains(name)) return CUDA_ERROR_NOT_FOUND;
  FAKE_TRY(make_resident(*module));
  store(size, module->loaded.variable_sizes.at(name));
  store(address, module->globals.at(name));
  return CUDA_SUCCESS;
}

Module* instance_in_current_context(Module& library) {
  const auto lock = lock_driver();
  for (Module* instance : library.instances) {
    if (instance->context == current_context() && !instance->outlived_context()) return instance;
  }
  return library.instances.emplace_back(fill_module(create_owned<Module>(), library.loaded));
}

CUresult unload(const void* handle) {
  auto* module = Handles<Module>::find(handle);
  if (module == nullptr) return CUDA_ERROR_INVALID_HANDLE;
  for (const Module* instance : module->instances) unload(instance);
  for (Kernel* kernel : module->kernels) Handles<Kernel>::destroy(kernel);
  Handles<Module>::destroy(module);
  return CUDA_SUCCESS;
}

}  // namespace

CUresult make_resident(Module& module) {
  if (module.resident) return CUDA_SUCCESS;
  const auto lock = lock_driver();
  for (const auto& [name, size] : module.loaded.variable_sizes) {
    if (module.globals.contains(name)) continue;
    FAKE_TRY(take_for_context(size));
    const CUdeviceptr address = module.globals[name] = reserve_addresses(size);
    add_allocation({Allocation::Kind::global, address, size, current_context(), current_context()->device});
  }
  module.resident = true;
  return CUDA_SUCCESS;
}

FAKE_API cuModuleLoad(CUmodule* out, const char* path) {
  FAKE_ENTER(healthy_context);
  if (path == nullptr) return CUDA_ERROR_INVALID_VALUE;
  const std::optional<std::string> bytes = read_image_file(path);
  return bytes ? load_module(out, bytes->c_str(), bytes->size(), {}) : CUDA_ERROR_FILE_NOT_FOUND;
}

FAKE_API cuModuleLoadData(CUmodule* out, const void* image) {
  FAKE_ENTER(healthy_context);
  return load_module(out, image, SIZE_MAX, {});
}

FAKE_API cuModuleLoadFatBinary(CUmodule* out, const void* image) { return cuModuleLoadData(out, image); }

FAKE_API cuModuleLoadDataEx(CUmodule* out, const void* image, unsigned count, CUjit_option* keys, void** values) {
  FAKE_ENTER(healthy_context);
  return load_module(out, image, SIZE_MAX, {count, keys, values});
}

FAKE_API cuModuleUnload(CUmodule module) {
  FAKE_ENTER(init);
  return unload(module);
}

FAKE_API cuModuleGetFunction(CUfunction* out, CUmodule module, const char* name) {
  FAKE_ENTER(healthy_context);
  return find_kernel(out, module, name);
}

FAKE_API cuModuleGetGlobal_v2(CUdeviceptr* address, size_t* size, CUmodule module, const char* name) {
  FAKE_ENTER(healthy_context);
  return find_global(address, size, module, name);
}

FAKE_API cuLibraryLoadData(CUlibrary* out, const void* image, CUjit_option* keys, void** values, unsigned count,
                           CUlibraryOption* /*library_keys*/, void** /*library_values*/, unsigned /*library_count*/) {
  FAKE_ENTER(init);
  return load_library(out, image, SIZE_MAX, {count, keys, values});
}

FAKE_API cuLibraryLoadFromFile(CUlibrary* out, const char* path, CUjit_option* keys, void** values, unsigned count,
                               CUlibraryOption* /*library_keys*/, void** /*library_values*/,
                               unsigned /*library_count*/) {
  FAKE_ENTER(init);
  const std::optional<std::string> bytes = read_image_file(path);
  return bytes ? load_library(out, bytes->c_str(), bytes->size(), {count, keys, values}) : CUDA_ERROR_FILE_NOT_FOUND;
}

FAKE_API cuLibraryUnload(CUlibrary library) {
  FAKE_ENTER(init);
  return unload(library);
}

FAKE_API cuLibraryGetKernel(CUkernel* out, CUlibrary library, const char* name) {
  FAKE_ENTER(init);
  return find_kernel(out, library, name);
}

FAKE_API cuLibraryGetGlobal(CUdeviceptr* address, size_t* size, CUlibrary library, const char* name) {
  FAKE_ENTER(healthy_context);
  return find_global(address, size, library, name);
}

FAKE_API cuLibraryGetModule(CUmodule* out, CUlibrary handle) {
  FAKE_ENTER(healthy_context);
  Module* library = nullptr;
  FAKE_TRY(find_module(handle, library));
  return store_handle(out, instance_in_current_context(*library));
}

FAKE_API cuKernelGetFunction(CUfunction* out, CUkernel handle) {
  FAKE_ENTER(healthy_context);
  const auto* kernel = Handles<Kernel>::find(handle);
  if (kernel == nullptr || kernel->context != nullptr) return CUDA_ERROR_INVALID_HANDLE;
  return find_kernel(out, instance_in_current_context(*kernel->module), kernel->code->name.c_str());
}

}  // namespace cudatrace::fake
