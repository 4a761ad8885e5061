// Kernel attributes, and the limits that a launch must keep to.
#include <algorithm>
#include <span>

#include "tests/fake/driver/counter.h"
#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

using Dimensions = std::array<unsigned, 3>;

struct Shape {
  Dimensions grid;
  Dimensions block;
  unsigned dynamic_shared_bytes = 0;
  bool cooperative = false;
  Dimensions cluster{};
  bool is_dependent = false;
};

uint64_t volume(const Dimensions& size) { return uint64_t{size[0]} * size[1] * size[2]; }

int limit(int attribute) {
  const Context* context = current_context();
  return (context != nullptr ? context->device : find_device(0))->attributes.at(attribute);
}

// Registers are handed out to whole warps, 256 at a time, in each quarter of a multiprocessor.
int threads_that_registers_allow(const KernelCode& code) {
  const auto per_warp = static_cast<int>(round_up(uint64_t{32} * code.registers, 256));
  return limit(CU_DEVICE_ATTRIBUTE_MAX_REGISTERS_PER_BLOCK) / per_warp / 4 * 4 * 32;
}

int max_threads(const KernelCode& code) {
  const int bound = code.max_threads > 0 ? code.max_threads : limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK);
  return std::min(bound, threads_that_registers_allow(code));
}

int resident_blocks(const KernelCode& code, uint64_t threads, uint64_t dynamic_shared_bytes) {
  if (threads == 0 || threads > static_cast<uint64_t>(max_threads(code))) return 0;
  const uint64_t shared =
      code.static_shared_bytes + dynamic_shared_bytes + limit(CU_DEVICE_ATTRIBUTE_RESERVED_SHARED_MEMORY_PER_BLOCK);
  const uint64_t most_threads =
      std::min(limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR), threads_that_registers_allow(code));
  return static_cast<int>(std::min<uint64_t>(
      {static_cast<uint64_t>(limit(CU_DEVICE_ATTRIBUTE_MAX_BLOCKS_PER_MULTIPROCESSOR)),
       most_threads / round_up(threads, 32),
       limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_MULTIPROCESSOR) / std::max<uint64_t>(shared, 1)}));
}

CUresult check_dimensions(const Dimensions& size, int first_attribute) {
  for (int axis = 0; axis < 3; ++axis) {
    if (size[axis] == 0 || size[axis] > static_cast<unsigned>(limit(first_attribute + axis))) {
      return refuse(CUDA_ERROR_INVALID_VALUE, "A dimension is zero or exceeds its maximum");
    }
  }
  return CUDA_SUCCESS;
}

CUresult check_cluster(const Dimensions& cluster, const Dimensions& grid) {
  if (volume(cluster) == 0) return CUDA_SUCCESS;
  if (limit(CU_DEVICE_ATTRIBUTE_CLUSTER_LAUNCH) == 0) return CUDA_ERROR_NOT_SUPPORTED;
  const bool divides = grid[0] % cluster[0] == 0 && grid[1] % cluster[1] == 0 && grid[2] % cluster[2] == 0;
  return divides && volume(cluster) <= 8 ? CUDA_SUCCESS : CUDA_ERROR_INVALID_CLUSTER_SIZE;
}

CUresult check_shape(const Kernel& kernel, const Shape& shape) {
  const KernelCode& code = *kernel.code;
  FAKE_TRY(check_dimensions(shape.grid, CU_DEVICE_ATTRIBUTE_MAX_GRID_DIM_X));
  FAKE_TRY(check_dimensions(shape.block, CU_DEVICE_ATTRIBUTE_MAX_BLOCK_DIM_X));
  const auto threads = static_cast<int>(volume(shape.block));
  if (threads > (code.max_threads > 0 ? code.max_threads : limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_BLOCK))) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "Block size exceeds the maximum number of threads");
  }
  if (threads > threads_that_registers_allow(code)) return CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES;
  if (shape.dynamic_shared_bytes > static_cast<unsigned>(kernel.dynamic_shared_limit)) {
    return refuse(CUDA_ERROR_INVALID_VALUE, "Dynamic shared memory size exceeds the maximum");
  }
  FAKE_TRY(check_cluster(volume(shape.cluster) > 0 ? shape.cluster : code.cluster, shape.grid));
  if (!shape.cooperative) return CUDA_SUCCESS;
  if (limit(CU_DEVICE_ATTRIBUTE_COOPERATIVE_LAUNCH) == 0) return CUDA_ERROR_NOT_SUPPORTED;
  const int most =
      resident_blocks(code, threads, shape.dynamic_shared_bytes) * limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
  return volume(shape.grid) > static_cast<uint64_t>(most) ? CUDA_ERROR_COOPERATIVE_LAUNCH_TOO_LARGE : CUDA_SUCCESS;
}

// Every thread that could be resident gets the largest stack that any kernel has needed.
CUresult reserve_stacks(const KernelCode& code) {
  Context& context = *current_context();
  const auto needed = static_cast<uint64_t>(code.stack_bytes);
  if (needed <= context.stack_bytes) return CUDA_SUCCESS;
  FAKE_TRY(take_for_context((needed - context.stack_bytes) * limit(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT) *
                            limit(CU_DEVICE_ATTRIBUTE_MAX_THREADS_PER_MULTIPROCESSOR)));
  context.stack_bytes = needed;
  return CUDA_SUCCESS;
}

CUresult find_argument_buffer(void** extra, const KernelCode& code, const char*& buffer) {
  size_t size = 0;
  for (; *extra != CU_LAUNCH_PARAM_END; extra += 2) {
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_POINTER) buffer = static_cast<const char*>(extra[1]);
    if (extra[0] == CU_LAUNCH_PARAM_BUFFER_SIZE) size = *static_cast<size_t*>(extra[1]);
  }
  const size_t expected = code.parameters.empty() ? 0 : code.parameters.back().offset + code.parameters.back().size;
  return size > expected ? CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES : CUDA_SUCCESS;
}

CUresult launch_kernel(CUfunction function, const Shape& shape, CUstream stream, void** parameters, void** extra) {
  Launch launch;
  FAKE_TRY(describe_launch(function, parameters, extra, launch));
  FAKE_TRY(stream_for_work(stream, launch.stream));
  const Kernel& kernel = *launch.kernel;
  if (kernel.context != nullptr && kernel.context != launch.stream->context) return CUDA_ERROR_INVALID_HANDLE;
  FAKE_TRY(check_shape(kernel, shape));
  FAKE_TRY(make_resident(*kernel.module));
  FAKE_TRY(reserve_stacks(*kernel.code));
  submit(*launch.stream, shape.is_dependent ? Work::dependent_kernel : Work::kernel, [&] { execute(launch); });
  static const bool is_blocking = variable("CUDA_LAUNCH_BLOCKING") == "1";
  return is_blocking && launch.stream->capture == nullptr ? synchronize(launch.stream) : CUDA_SUCCESS;
}

// The cuFunc* functions refuse a CUkernel, and the cuKernel* ones a CUfunction.
CUresult find_code(CUfunction handle, Kernel*& kernel) {
  kernel = find_owned<Kernel>(handle);
  return kernel != nullptr && kernel->context != nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult find_code(CUkernel handle, Kernel*& kernel) {
  kernel = find_owned<Kernel>(handle);
  return kernel != nullptr && kernel->context == nullptr ? CUDA_SUCCESS : CUDA_ERROR_INVALID_HANDLE;
}

CUresult get_attribute(int* value, CUfunction_attribute attribute, auto handle) {
  Kernel* kernel = nullptr;
  FAKE_TRY(find_code(handle, kernel));
  const KernelCode& code = *kernel->code;
  switch (attribute) {
    case CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK:
      return store(value, max_threads(code));
    case CU_FUNC_ATTRIBUTE_SHARED_SIZE_BYTES:
      return store(value, code.static_shared_bytes);
    case CU_FUNC_ATTRIBUTE_LOCAL_SIZE_BYTES:
      return store(value, code.stack_bytes);
    case CU_FUNC_ATTRIBUTE_NUM_REGS:
      return store(value, code.registers);
    case CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES:
      return store(value, kernel->dynamic_shared_limit.load());
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_HEIGHT:
    case CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_DEPTH:
      return store(value, code.cluster.at(attribute - CU_FUNC_ATTRIBUTE_REQUIRED_CLUSTER_WIDTH));
    default:
      return attribute < CU_FUNC_ATTRIBUTE_MAX ? store(value, 0) : CUDA_ERROR_INVALID_VALUE;
  }
}

CUresult set_attribute(auto handle, CUfunction_attribute attribute, int value) {
  Kernel* kernel = nullptr;
  FAKE_TRY(find_code(handle, kernel));
  if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES) return CUDA_SUCCESS;
  const int most = limit(CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) - kernel->code->static_shared_bytes;
  if (value < 0 || value > most) return CUDA_ERROR_INVALID_VALUE;
  kernel->dynamic_shared_limit = value;
  return CUDA_SUCCESS;
}

CUresult get_name(const char** name, auto handle) {
  Kernel* kernel = nullptr;
  FAKE_TRY(find_code(handle, kernel));
  return store(name, kernel->code->name.c_str());
}

CUresult get_parameter(auto handle, size_t index, size_t* offset, size_t* size) {
  Kernel* kernel = nullptr;
  FAKE_TRY(find_code(handle, kernel));
  if (index >= kernel->code->parameters.size())
    return refuse(CUDA_ERROR_INVALID_VALUE, "Parameter index is out of range");
  store(size, kernel->code->parameters[index].size);
  return store(offset, kernel->code->parameters[index].offset);
}

}  // namespace

CUresult describe_launch(CUfunction function, void** parameters, void** extra, Launch& launch) {
  launch.kernel = find_owned<Kernel>(function);
  if (launch.kernel == nullptr) return refuse(CUDA_ERROR_INVALID_HANDLE, "Invalid function handle");
  const KernelCode& code = *launch.kernel->code;
  const char* buffer = nullptr;
  if (extra != nullptr) FAKE_TRY(find_argument_buffer(extra, code, buffer));
  if (!code.parameters.empty() && (parameters == nullptr) == (buffer == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  if (launch.kernel->effect == nullptr) return CUDA_SUCCESS;
  for (size_t i = 0; i < std::min(code.parameters.size(), launch.arguments.size()); ++i) {
    const void* argument = parameters != nullptr ? parameters[i] : buffer + code.parameters[i].offset;
    if (argument == nullptr) return CUDA_ERROR_INVALID_VALUE;
    std::memcpy(&launch.arguments[i], argument, std::min(code.parameters[i].size, sizeof(uint64_t)));
  }
  return CUDA_SUCCESS;
}

FAKE_API cuLaunchKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z, unsigned block_x,
                        unsigned block_y, unsigned block_z, unsigned shared, CUstream stream, void** parameters,
                        void** extra) {
  FAKE_ENTER(healthy_context);
  return launch_kernel(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared}, stream, parameters,
                       extra);
}

FAKE_API cuLaunchCooperativeKernel(CUfunction function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                                   unsigned block_x, unsigned block_y, unsigned block_z, unsigned shared,
                                   CUstream stream, void** parameters) {
  FAKE_ENTER(healthy_context);
  return launch_kernel(function, {{grid_x, grid_y, grid_z}, {block_x, block_y, block_z}, shared, true}, stream,
                       parameters, nullptr);
}

FAKE_API cuLaunchKernelEx(const CUlaunchConfig* config, CUfunction function, void** parameters, void** extra) {
  FAKE_ENTER(healthy_context);
  if (config == nullptr || (config->numAttrs > 0 && config->attrs == nullptr)) return CUDA_ERROR_INVALID_VALUE;
  Shape shape{{config->gridDimX, config->gridDimY, config->gridDimZ},
              {config->blockDimX, config->blockDimY, config->blockDimZ},
              config->sharedMemBytes};
  for (const CUlaunchAttribute& attribute : std::span(config->attrs, config->numAttrs)) {
    const auto& cluster = attribute.value.clusterDim;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION) shape.cluster = {cluster.x, cluster.y, cluster.z};
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_COOPERATIVE) shape.cooperative = attribute.value.cooperative != 0;
    if (attribute.id == CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION) {
      shape.is_dependent = attribute.value.programmaticStreamSerializationAllowed != 0;
    }
  }
  return launch_kernel(function, shape, config->hStream, parameters, extra);
}

FAKE_API cuLaunchHostFunc(CUstream handle, CUhostFn function, void* data) {
  FAKE_ENTER(healthy_context);
  Stream* stream = nullptr;
  FAKE_TRY(stream_for_work(handle, stream));
  if (stream->capture == nullptr) function(data);
  return CUDA_SUCCESS;
}

FAKE_API cuOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, CUfunction function, int threads, size_t shared) {
  FAKE_ENTER(healthy_context);
  const auto* kernel = find_owned<Kernel>(function);
  return kernel == nullptr ? CUDA_ERROR_INVALID_HANDLE : store(blocks, resident_blocks(*kernel->code, threads, shared));
}

FAKE_API cuFuncGetAttribute(int* value, CUfunction_attribute attribute, CUfunction function) {
  FAKE_ENTER(healthy_context);
  return get_attribute(value, attribute, function);
}

FAKE_API cuKernelGetAttribute(int* value, CUfunction_attribute attribute, CUkernel kernel, CUdevice /*device*/) {
  FAKE_ENTER(init);
  return get_attribute(value, attribute, kernel);
}

FAKE_API cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value) {
  FAKE_ENTER(healthy_context);
  return set_attribute(function, attribute, value);
}

FAKE_API cuKernelSetAttribute(CUfunction_attribute attribute, int value, CUkernel kernel, CUdevice /*device*/) {
  FAKE_ENTER(init);
  return set_attribute(kernel, attribute, value);
}

FAKE_API cuFuncGetName(const char** name, CUfunction function) {
  FAKE_ENTER(init);
  return get_name(name, function);
}

FAKE_API cuKernelGetName(const char** name, CUkernel kernel) {
  FAKE_ENTER(init);
  return get_name(name, kernel);
}

FAKE_API cuFuncGetParamInfo(CUfunction function, size_t index, size_t* offset, size_t* size) {
  FAKE_ENTER(init);
  return get_parameter(function, index, offset, size);
}

FAKE_API cuKernelGetParamInfo(CUkernel kernel, size_t index, size_t* offset, size_t* size) {
  FAKE_ENTER(init);
  return get_parameter(kernel, index, offset, size);
}

FAKE_API cuFunctionOfTheFuture(double* sum, int a, int b, int c, int d, int e, int f, float g, double h) {
  FAKE_ENTER(nothing);
  return store(sum, a + b + c + d + e + f + static_cast<double>(g) + h);
}

}  // namespace cudatrace::fake
