#include "analyzer/model/code/launched_address.h"

#include <fmt/core.h>

#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {
namespace {

// <<<...>>> compiles only for a kernel, and calls the very function whose address is launched.
bool came_through_launch_stub(const Failure& failure) {
  return std::ranges::any_of(failure.process->stacks().whole(failure.stack),
                             [](const Frame& frame) {
                               return contains(frame.function, "__device_stub_") ||
                                      frame.function.starts_with("__cudaLaunchKernel") ||
                                      frame.function.starts_with("__cudaGetKernel");
                             }) ||
         failure.call->name().starts_with("__cuda");
}

void look_among_kernels(LaunchedAddress& address) {
  const Process& process = *address.failure->process;
  const Platform platform = platform_of(process, address.failure->device(), address.failure->time);
  const ModuleIdsRecord* ids = find_id(process.trace().module_ids, address.binary->id);
  bool all_are_read = ids != nullptr && ids->complete != 0 && !address.symbol.mangled.empty();
  const auto has_it = [&](const DeviceObject& object) {
    const std::optional<bool> defines = object.defines(address.symbol.mangled, platform);
    all_are_read = all_are_read && (defines || !object.image);
    return defines.value_or(false);
  };
  if (const auto object = std::ranges::find_if(address.objects, has_it); object != address.objects.end()) {
    address.object = &*object;
  }
  const auto images = recorded_images(process.trace(), ids != nullptr ? ids->images : Words());
  if (address.object != nullptr || came_through_launch_stub(*address.failure) ||
      std::ranges::any_of(images, [&](const RecordedImage& image) { return has_it({.image = image}); })) {
    address.is_kernel = true;
  } else if (all_are_read) {
    address.is_kernel = false;
  }
}

}  // namespace

const HostFunction* host_function_of(const Failure& failure) {
  return failure.first_evidence(failure.process->trace().host_functions);
}

LaunchedAddress launched_address(const Failure& failure, const HostFunction& function, const Binary& binary) {
  const Process& process = *failure.process;
  LaunchedAddress address{.failure = &failure,
                          .binary = &binary,
                          .symbol = process.stacks().function_at(function.location),
                          .objects = device_objects(process, binary)};
  address.label = address.symbol.mangled.empty()
                      ? fmt::format("{}+{:#x}", binary_label(binary), format::address_of(function.location))
                      : short_name(demangle(address.symbol.mangled));
  look_among_kernels(address);
  return address;
}

bool called_driver_itself(const Failure& failure) {
  if (!failure.call->is_driver() || failure.call->outer != 0 || failure.name() != failure.call->name()) return false;
  const auto& runtimes = failure.process->trace().runtimes;
  const Stack& frames = failure.process->stacks().whole(failure.stack);
  const bool is_named =
      !frames.empty() && !frames.front().function.empty() && frames.front().role == FrameRole::program;
  return is_named ||
         std::ranges::none_of(runtimes, [](const format::Runtime& runtime) { return runtime.is_cudart != 0; });
}

}  // namespace cudatrace
