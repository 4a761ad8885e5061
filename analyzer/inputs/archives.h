// The traces in a bundle, or in an archive that a user made. Nothing is unpacked to disk.
#pragma once

#include "analyzer/inputs/trace_input.h"

namespace cudatrace {

// The limit on what one archive's traces may take in memory, compressed.
inline constexpr uint64_t kMaxHeldBytes = uint64_t{2} << 30;

enum class InputKind { trace, archive, other };

// Tells a file by its first kArchiveProbeSize bytes. Its name counts only when they say nothing, so that a report can
// mention a trace or a bundle that is empty or damaged.
InputKind kind_of_input(std::string_view name, Bytes head);

// Includes the traces in nested archives. Throws InputError when the archive is damaged or holds no trace; a damaged
// inner archive becomes an input that throws when it is read.
std::vector<TraceInput> traces_in_archive(const std::string& path, Bytes bytes);

// Keeps a trace in memory, compressed, because a job can have thousands. Adds what that takes to `held`.
TraceInput held_trace(std::string name, Bytes bytes, uint64_t& held);

// An input that stands for something that could not be opened.
TraceInput unreadable_trace(std::string name, const InputError& error);

void set_bundle(TraceInput& input, const std::shared_ptr<const Manifest>& manifest);

}  // namespace cudatrace
