#include "analyzer/attach/procfs.h"

#include <elf.h>
#include <fmt/core.h>
#include <linux/capability.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "analyzer/run/processes.h"
#include "analyzer/support/error.h"
#include "analyzer/support/text.h"
#include "shim/format/file.h"

namespace cudatrace::procfs {
namespace {

std::string path_of(pid_t pid, std::string_view name) { return fmt::format("/proc/{}/{}", pid, name); }

std::vector<std::string> pieces_of(const std::string& path, char separator) {
  std::vector<std::string> pieces;
  std::ifstream file(path);
  for (std::string piece; std::getline(file, piece, separator);) pieces.push_back(piece);
  return pieces;
}

std::string value_after(const std::vector<std::string>& pieces, const std::string& prefix) {
  const auto found = std::ranges::find_if(pieces, [&](const std::string& piece) { return piece.starts_with(prefix); });
  return found != pieces.end() ? found->substr(prefix.size()) : "";
}

int status_number(pid_t pid, std::string_view key) { return std::atoi(status(pid, key).c_str()); }

uint64_t status_mask(pid_t thread, std::string_view key) {
  return std::strtoull(status(thread, key).c_str(), nullptr, 16);
}

}  // namespace

int yama_scope() {
  int scope = 0;
  std::ifstream("/proc/sys/kernel/yama/ptrace_scope") >> scope;
  return scope;
}

std::vector<Mapping> mappings(pid_t pid) {
  std::vector<Mapping> all;
  for (const std::string& line : pieces_of(path_of(pid, "maps"), '\n')) {
    std::istringstream fields(line);
    Mapping& mapping = all.emplace_back();
    char dash = 0;
    std::string rights;
    std::string unused;
    fields >> std::hex >> mapping.begin >> dash >> mapping.end >> rights >> unused >> unused >> unused >> std::ws;
    mapping.executable = contains(rights, "x");
    std::getline(fields, mapping.path);
  }
  return all;
}

std::string mapped_trace(pid_t pid) {
  // Most processes have no trace, and a framework has thousands of mappings.
  const std::string maps = process_file(pid, "maps");
  if (!contains(maps, format::kExtension)) return {};
  // A forked child keeps its parent's mappings, and a reader may map any trace, but the name ends in the writer's pid.
  const std::string pids = status(pid, "NSpid");
  const std::string own_pid = pids.empty() ? std::to_string(pid) : pids.substr(pids.rfind('\t') + 1);
  for (const std::string_view line : split(maps, '\n')) {
    if (!line.ends_with(format::kExtension) || !contains(line, "/")) continue;
    const std::string_view path = line.substr(line.find('/'));
    const std::vector<std::string_view> parts = split(base_name(path), '.');
    if (parts.size() == 5 && parts[2] == own_pid) return std::string(path);
  }
  return {};
}

std::string status(pid_t pid, std::string_view key) { return process_field(pid, "status", key); }

bool has_bit(pid_t thread, std::string_view key, int bit) { return (status_mask(thread, key) >> bit & 1) != 0; }

bool has_signal_to_handle(pid_t thread) {
  const uint64_t waiting = status_mask(thread, "SigPnd") | status_mask(thread, "ShdPnd");
  return (waiting & status_mask(thread, "SigCgt") & ~status_mask(thread, "SigBlk")) != 0;
}

bool is_32_bit(pid_t pid) { return std::ifstream(path_of(pid, "exe")).seekg(EI_CLASS).get() == ELFCLASS32; }

std::string variable(pid_t pid, std::string_view name) {
  return value_after(pieces_of(path_of(pid, "environ"), '\0'), std::string(name) + "=");
}

std::vector<std::string> command(pid_t pid) { return pieces_of(path_of(pid, "cmdline"), '\0'); }

std::string executable(pid_t pid) {
  std::error_code unknown;
  return std::filesystem::read_symlink(path_of(pid, "exe"), unknown);
}

bool is_alive(pid_t thread) { return status(thread, "State").find_first_of("RSDTt") == 0; }

std::vector<pid_t> threads(pid_t pid) {
  std::vector<pid_t> all = numbered_entries(path_of(pid, "task"));
  std::erase_if(all, [](pid_t thread) { return !is_alive(thread); });
  // io_uring's workers run none of the program's code, and cannot be traced.
  std::erase_if(all, [](pid_t thread) { return process_file(thread, "comm").starts_with("iou-"); });
  return all;
}

bool is_in_other_namespace(pid_t pid, std::string_view kind) {
  std::error_code unknown;
  const std::string name = fmt::format("ns/{}", kind);
  const auto theirs = std::filesystem::read_symlink(path_of(pid, name), unknown);
  return !unknown && theirs != std::filesystem::read_symlink("/proc/self/" + name, unknown);
}

std::string reachable_path(pid_t pid, const std::string& path) {
  return is_in_other_namespace(pid, "mnt") ? path_of(pid, "root") + path : path;
}

pid_t process_of(pid_t id) {
  const pid_t pid = status_number(id, "Tgid");
  if (pid == 0 || threads(pid).empty()) throw InputError("there is no running process {}", id);
  return pid;
}

std::string why_tracing_is_refused(pid_t pid) {
  constexpr int kNeverAllowed = 3;
  if (const pid_t tracer = status_number(pid, "TracerPid"); tracer != 0 && status_number(tracer, "Tgid") != getpid()) {
    if (status(tracer, "Name") == kHelperName) {
      return fmt::format("another cudatrace command is still busy with process {}; try again later", pid);
    }
    return fmt::format("process {} is already being traced by {} (pid {}); end that first", pid, status(tracer, "Name"),
                       tracer);
  }
  const std::string lead = fmt::format("there are no ptrace rights over process {}", pid);
  const int scope = yama_scope();
  if (scope == kNeverAllowed) {
    return lead + ": kernel.yama.ptrace_scope is 3 until the next boot; start the program with cudatrace run instead";
  }
  if (has_bit(getpid(), "CapEff", CAP_SYS_PTRACE)) {
    return lead + ": a seccomp filter or a security module forbids it; start the program with cudatrace run instead";
  }
  const std::string remedy = geteuid() == 0 ? "start the container with --cap-add SYS_PTRACE" : "use sudo";
  if (const auto owner = static_cast<uid_t>(status_number(pid, "Uid")); owner != getuid()) {
    return fmt::format("{}: it belongs to user {}; {}", lead, owner, remedy);
  }
  if (scope != 0) {
    return fmt::format("{}: kernel.yama.ptrace_scope is {}; {}, or have that set to 0", lead, scope, remedy);
  }
  return fmt::format("{}: it has more privileges or is not dumpable, or a security policy forbids it; {}", lead,
                     remedy);
}

}  // namespace cudatrace::procfs
