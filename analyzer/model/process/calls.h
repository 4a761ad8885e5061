// Questions about single calls, and about the calls around them.
#pragma once

#include <span>
#include <string>

#include "analyzer/model/process/process.h"

namespace cudatrace {

// cuInit.
bool starts_driver(const Call& call);
// cuCtxCreate or cuDevicePrimaryCtxRetain.
bool makes_context(const Call& call);
// Only the first of those two.
bool makes_own_context(const Call& call);
// The call at that moment destroyed, reset or released a context, and with it everything in the context.
bool ends_context(const Process& process, const Moment& moment);
// It asks for the time between two events.
bool times_events(const Call& call);
// It is a step of the driver's linker.
bool is_link_step(const Call& call);

// The name of the kernel or the variable that the call looks up.
std::optional<std::string_view> looked_up_name(const Call& call);

// Null for a call that launches no kernel that the trace knows.
const Kernel* kernel_of(const Process& process, const Call& call);

// The process has called a function that has one of these in its name, whether or not such calls get records.
bool has_called(const Process& process, std::initializer_list<std::string_view> parts);

}  // namespace cudatrace
