// The fake runs no device code. It knows the kernels of tests/scenarios/kernels.cuh by name, and faults where they
// would.
#include <cstdlib>
#include <utility>

#include "tests/fake/driver/counter.h"
#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

CUresult access_memory(CUdeviceptr address, uint64_t bytes, uint64_t alignment) {
  if (bytes == 0) return CUDA_SUCCESS;
  if (address % alignment != 0) return CUDA_ERROR_MISALIGNED_ADDRESS;
  return is_mapped(address, bytes) ? CUDA_SUCCESS : CUDA_ERROR_ILLEGAL_ADDRESS;
}

CUresult fill_effect(const Launch& launch) { return access_memory(launch.arguments[0], 4 * launch.arguments[1], 4); }
CUresult scatter_effect(const Launch& launch) {
  return access_memory(launch.arguments[0] + 4 * launch.arguments[1], 4, 4);
}
CUresult load_wide_effect(const Launch& launch) { return access_memory(launch.arguments[0], 16, 16); }
CUresult lookup_effect(const Launch& launch) { return launch.arguments[0] < 10 ? CUDA_SUCCESS : CUDA_ERROR_ASSERT; }
CUresult halt_effect(const Launch& /*launch*/) { return CUDA_ERROR_LAUNCH_FAILED; }

CUresult wait_for_flag_effect(const Launch& launch) {
  launch.stream->context->stuck_stream = launch.stream;
  return CUDA_SUCCESS;
}

CUresult raise_flag_effect(const Launch& launch) {
  Context& context = *launch.stream->context;
  if (context.stuck_stream == launch.stream) return CUDA_SUCCESS;
  const auto lock = lock_driver();
  context.stuck_stream = nullptr;
  drain_channels(context);
  for (const Access& access : std::exchange(context.accesses_behind_stuck_kernel, {})) execute(access, *launch.stream);
  return CUDA_SUCCESS;
}

std::string unmangled(const std::string& name) {
  if (!name.starts_with("_Z")) return name;
  char* identifier = nullptr;
  const size_t length = std::strtoul(name.c_str() + 2, &identifier, 10);
  return std::string(identifier).substr(0, length);
}

}  // namespace

Effect effect_of(const std::string& mangled_name) {
  static constexpr auto kEffects = std::to_array<std::pair<std::string_view, Effect>>({
      {"fill", fill_effect},
      {"scatter", scatter_effect},
      {"load_wide", load_wide_effect},
      {"lookup", lookup_effect},
      {"halt", halt_effect},
      {"wait_for_flag", wait_for_flag_effect},
      {"raise_flag", raise_flag_effect},
  });
  for (const auto& [name, effect] : kEffects) {
    if (name == unmangled(mangled_name)) return effect;
  }
  return nullptr;
}

void execute(const Launch& launch) {
  Stream& stream = *launch.stream;
  if (stream.capture != nullptr) return add_to_capture(stream, {.launch = launch});
  if (!stream.busy) stream.busy = true;
  const Kernel& kernel = *launch.kernel;
  const CUresult fault =
      kernel.injected_fault == CUDA_SUCCESS && kernel.effect != nullptr ? kernel.effect(launch) : kernel.injected_fault;
  CUresult none = CUDA_SUCCESS;
  if (fault != CUDA_SUCCESS) stream.context->pending_fault.compare_exchange_strong(none, fault);
}

// A context that has faulted does no more work.
void execute(const Access& access, const Stream& stream) {
  Context& context = *stream.context;
  if (context.pending_fault != CUDA_SUCCESS) return;
  if (context.stuck_stream == &stream) {
    const auto lock = lock_driver();
    if (context.stuck_stream == &stream) return context.accesses_behind_stuck_kernel.push_back(access);
  }
  if (access.copied_bytes == 0) {
    std::atomic_ref(*reinterpret_cast<uint32_t*>(access.address)).store(access.value);
  } else if (!is_mapped(access.address, access.copied_bytes)) {
    context.pending_fault = CUDA_ERROR_ILLEGAL_ADDRESS;
  }
}

}  // namespace cudatrace::fake
