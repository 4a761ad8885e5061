// What `run` asks /proc about other processes.
#pragma once

#include <sys/types.h>

#include <string>
#include <string_view>
#include <vector>

namespace cudatrace {

// The numbers that name the entries of a folder such as /proc or /proc/PID/task.
std::vector<int> numbered_entries(const std::string& folder);

// The text of /proc/PID/NAME. It is empty if the process is gone, or is not ours to read.
std::string process_file(pid_t pid, std::string_view name);

// What follows "KEY:" on a line of that file.
std::string process_field(pid_t pid, std::string_view name, std::string_view key);

// The state letter in /proc/PID/stat, such as 'T' for stopped. A process that is gone counts as a zombie, 'Z'.
char process_state(pid_t pid);

// Whether "NAME=VALUE" was in the environment with which the process started.
bool was_started_with(pid_t pid, std::string_view setting);

}  // namespace cudatrace
