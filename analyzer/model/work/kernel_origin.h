// Whose kernel a launch ran, and what the person who wrote the program calls it.
#pragma once

#include <string>
#include <vector>

#include "analyzer/model/work/launch.h"

namespace cudatrace {

// The more people run a kernel, the less likely it is to be wrong, so these are in order of suspicion.
enum class KernelOrigin : uint8_t { nvidia, framework, program };

KernelOrigin origin_of(const Process& process, const Call& launch);

// "solver.step" for a kernel that Numba compiled. Empty for any other.
std::string python_name_of(const Kernel& kernel);

// The arguments as the kernel's author counts them. Numba passes an array as several, of which this keeps the address.
std::vector<KernelArgument> written_arguments(const Launch& launch);

// "embedding" or "GatherBackward0": the PyTorch operation that made the launch. Empty when none did.
std::string operation_of(const Process& process, const Call& launch);

// The stack of a launch. On PyTorch's backward thread it goes on with the Python frames that called backward.
Stack launch_stack(const Process& process, const Call& launch);

bool is_on_backward_thread(const Process& process, const Call& launch);

}  // namespace cudatrace
