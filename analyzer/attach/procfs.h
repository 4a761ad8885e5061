// What /proc says about another process. Each answer is empty once the process has ended.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace cudatrace::procfs {

inline constexpr const char* kHelperName = "ptrace-helper";  // of the process in which cudatrace uses ptrace

struct Mapping {
  uint64_t begin = 0;
  uint64_t end = 0;
  bool executable = false;
  std::string path;
};

std::vector<Mapping> mappings(pid_t pid);
std::string mapped_trace(pid_t pid);  // the file that the shim is writing, by the process's own path to it

// The value of one line of its status file, such as "Tgid".
std::string status(pid_t pid, std::string_view key);
std::string variable(pid_t pid, std::string_view name);  // as the process was started with it
std::vector<std::string> command(pid_t pid);
std::string executable(pid_t pid);
bool is_32_bit(pid_t pid);

// Whether the thread's status has this bit in a mask, such as "SigCgt".
bool has_bit(pid_t thread, std::string_view key, int bit);
// Whether a signal waits that the thread would run a handler for.
bool has_signal_to_handle(pid_t thread);

bool is_alive(pid_t thread);
std::vector<pid_t> threads(pid_t pid);  // those that have not ended, the main one first

// `kind` is a name in /proc/PID/ns, such as "mnt".
bool is_in_other_namespace(pid_t pid, std::string_view kind);
// A path of the process's, as this process can open it.
std::string reachable_path(pid_t pid, const std::string& path);

// The process that has this ID or has a thread with it. Throws InputError when there is none.
pid_t process_of(pid_t id);

// kernel.yama.ptrace_scope, or 0 without Yama.
int yama_scope();

// Why the kernel does not let this process trace that one, and what to do about it.
std::string why_tracing_is_refused(pid_t pid);

}  // namespace cudatrace::procfs
