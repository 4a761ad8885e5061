// A trace on a file system that the shim cannot map is a copy. On the host that writes it, the live file has the truth.
#pragma once

#include <functional>
#include <string>

#include "analyzer/trace/entries.h"

namespace cudatrace {

// Whether that very process is alive on this machine: the same boot, pid and start.
bool still_runs(const ProcessRecord& process);
bool is_of_this_boot(const ProcessRecord& process);

// Reads the trace that starts at that offset of a file. Throws InputError.
using TraceReader = std::function<std::string(const std::string& path, uint64_t offset)>;

// The trace at `path`, or the one in its live file where there is such a file.
std::string read_latest(const std::string& path, const TraceReader& read);

// If a process of this user was killed before its copy was whole, makes it whole and deletes the live file.
void finish_copy(const std::string& path);

}  // namespace cudatrace
