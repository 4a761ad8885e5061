// Questions about single calls, and about the calls around them.
#pragma once

#include <span>
#include <string>

#include "analyzer/model/process.h"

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
bool enables_peer_access(const Call& call);
// It is a step of the driver's linker.
bool is_link_step(const Call& call);

// The name of the kernel or the variable that the call looks up.
std::optional<std::string_view> looked_up_name(const Call& call);
// Pairs of a CUjit_option and its value.
inline Words jit_options_of(const Call& call) { return call.items.words(ItemType::jit_options); }
// The first argument that numbers a GPU and is not among the first `count`.
std::optional<int64_t> bad_ordinal_in(const Call& call, int64_t count);
// The bytes of dynamic shared memory that a call to cudaFuncSetAttribute or its kin asked to be allowed.
std::optional<uint64_t> opted_in_bytes(const Call& call);
// The bytes of stack that a call to cudaDeviceSetLimit or its kin asked for.
std::optional<uint64_t> stack_limit_set_by(const Call& call);
// The attribute that a GPU must have for the call to work. Nothing for a call that every GPU takes.
std::optional<DeviceAttribute> feature_needed(const Failure& failure);

// Null for a call that launches no kernel that the trace knows.
const Kernel* kernel_of(const Process& process, const Call& call);
// The function that was really called at that moment, which may be the driver's under a runtime call.
std::string_view function_at(const Process& process, const Moment& moment);
// The name of a value of a C enumeration. Empty when the trace does not give it.
std::string_view enumerator_name(const Process& process, std::string_view type, uint64_t value);
// The call as `cudatrace dump` prints it.
std::string line_of_call(const Process& process, const Call& call);

// Every call that still has a record, by start.
inline std::span<const Call> recorded_calls(const Process& process) { return process.calls_between(0, kEndOfTime); }

// The process has called a function that has one of these in its name, whether or not such calls get records.
bool has_called(const Process& process, std::initializer_list<std::string_view> parts);

// The failures before this one, oldest first.
std::span<const Failure> failures_before(const Failure& failure);

}  // namespace cudatrace
