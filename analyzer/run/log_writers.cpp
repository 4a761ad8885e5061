#include "analyzer/run/log_writers.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/inotify.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>
#include <set>
#include <vector>

#include "analyzer/run/processes.h"

namespace cudatrace {
namespace {

constexpr const char* kOwnStderr = "/proc/self/fd/2";

std::optional<uint64_t> bytes_written_by(pid_t pid) {
  const std::string count = process_field(pid, "io", "wchar");
  return count.empty() ? std::nullopt : std::optional<uint64_t>(std::strtoull(count.c_str(), nullptr, 10));
}

pid_t parent_of(pid_t pid) {
  return static_cast<pid_t>(std::strtol(process_field(pid, "status", "PPid").c_str(), nullptr, 10));
}

std::string name_behind(const std::string& link) {
  std::error_code closed;
  return std::filesystem::read_symlink(link, closed).filename();
}

// The names are compared first, since stat on a file of a server that is down would never return.
bool can_write_to_log(pid_t pid, const std::string& log_name) {
  return std::ranges::any_of(numbered_entries(fmt::format("/proc/{}/fd", pid)), [&](int descriptor) {
    const std::string link = fmt::format("/proc/{}/fd/{}", pid, descriptor);
    if (name_behind(link) != log_name || !is_open_as(link, STDERR_FILENO)) return false;
    const std::string flags = process_field(pid, fmt::format("fdinfo/{}", descriptor), "flags");
    return flags.empty() || (std::strtol(flags.c_str(), nullptr, 8) & O_ACCMODE) != O_RDONLY;
  });
}

// Neither /proc nor inotify shows another host, and /proc does not show another user's descriptors.
bool is_open_to_unseen_writers() {
  constexpr uint32_t kZfs = 0x2fc12fc1;
  constexpr uint32_t kXfs = 0x58465342;
  constexpr uint32_t kOverlay = 0x794c7630;
  constexpr uint32_t kLocal[] = {
      EXT4_SUPER_MAGIC, BTRFS_SUPER_MAGIC, F2FS_SUPER_MAGIC, TMPFS_MAGIC, RAMFS_MAGIC, kZfs, kXfs, kOverlay};
  struct statfs system {};
  struct stat log {};
  if (fstatfs(STDERR_FILENO, &system) != 0 || fstat(STDERR_FILENO, &log) != 0) return true;
  if (std::ranges::count(kLocal, static_cast<uint32_t>(system.f_type)) == 0) return true;
  const bool is_for_a_team = (log.st_mode & S_IWGRP) != 0 && log.st_gid != getegid();
  return geteuid() != 0 && (log.st_uid != geteuid() || (log.st_mode & S_IWOTH) != 0 || is_for_a_team);
}

}  // namespace

LogWriters::LogWriters(std::string setting) : setting_(std::move(setting)), closings_(inotify_init1(IN_CLOEXEC)) {
  if (inotify_add_watch(closings_.number(), kOwnStderr, IN_CLOSE_WRITE) >= 0) others_at_start_ = other_writers();
}

std::optional<LogWriters::WrittenBytes> LogWriters::other_writers() const {
  const std::string log_name = name_behind(kOwnStderr);
  const std::vector<int> processes = numbered_entries("/proc");
  std::set<pid_t> holders;
  WrittenBytes writers;
  for (const pid_t pid : processes) {
    if (pid == getpid() || !can_write_to_log(pid, log_name) || parent_of(pid) == getpid()) continue;
    if (was_started_with(pid, setting_)) continue;
    const std::optional<uint64_t> written = bytes_written_by(pid);
    if (!written) return std::nullopt;
    holders.insert(pid);
    if (*written != 0) writers[pid] = *written;
  }
  // A child that has ended and has not been waited for has no descriptors, and is not yet in its parent's count.
  for (const pid_t pid : processes) {
    if (!holders.empty() && process_state(pid) == 'Z' && holders.contains(parent_of(pid))) writers[pid] = 0;
  }
  return writers;
}

bool LogWriters::was_only_the_program(uint64_t growth) const {
  if (!others_at_start_ || other_writers() != others_at_start_) return false;
  if (pollfd closed{.fd = closings_.number(), .events = POLLIN}; poll(&closed, 1, 0) != 0) return false;
  // Without O_APPEND, the program writes over whatever another has added, unless that came last.
  struct stat log {};
  if (fstat(STDERR_FILENO, &log) != 0) return false;
  if ((fcntl(STDERR_FILENO, F_GETFL) & O_APPEND) == 0) return lseek(STDERR_FILENO, 0, SEEK_CUR) == log.st_size;
  return !is_open_to_unseen_writers() && growth <= bytes_written_by(getpid()).value_or(growth);
}

}  // namespace cudatrace
