#include "analyzer/attach/open_file.h"

#include <fcntl.h>
#include <fmt/core.h>
#include <linux/major.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/xattr.h>
#include <termios.h>
#include <unistd.h>

#include <array>
#include <cstdlib>
#include <filesystem>
#include <string>

#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/procfs.h"
#include "analyzer/run/processes.h"
#include "analyzer/support/file.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// It is -1 before Linux 5.6.
Descriptor copy_of_descriptor(pid_t thread, int descriptor) {
  const int pid = std::atoi(procfs::status(thread, "Tgid").c_str());
  const Descriptor process(static_cast<int>(syscall(SYS_pidfd_open, pid, 0)));
  return Descriptor(static_cast<int>(syscall(SYS_pidfd_getfd, process.number(), descriptor, 0)));
}

// Under the first version of cgroups, a socket takes on the traffic class of whoever gets a descriptor for it.
Descriptor copy_of_socket(pid_t thread, int descriptor) {
  const std::string own = process_file(getpid(), "cgroup");
  const std::string theirs = process_file(thread, "cgroup");
  for (const std::string_view line : split(theirs, '\n')) {
    if (contains(line, ":net_") && !contains(own, std::string(line) + '\n')) return {};
  }
  return copy_of_descriptor(thread, descriptor);
}

template <class T>
std::optional<T> socket_option(const Descriptor& socket, int name) {
  T value{};
  socklen_t size = sizeof value;
  return getsockopt(socket.number(), SOL_SOCKET, name, &value, &size) == 0 ? std::optional(value) : std::nullopt;
}

void describe_socket(OpenFile& file, const Descriptor& socket, const std::string& path) {
  std::array<char, 64> protocol{};
  getxattr(path.c_str(), "system.sockprotoname", protocol.data(), protocol.size() - 1);
  const bool is_stream =
      socket_option<int>(socket, SO_TYPE) == SOCK_STREAM || std::string_view(protocol.data()).starts_with("TCP");
  file.kind = is_stream ? OpenFile::Kind::stream_socket : OpenFile::Kind::message_socket;
  if (is_stream) file.least_read = socket_option<int>(socket, SO_RCVLOWAT).value_or(1);
  file.read_timeout.reset();
  if (const auto timeout = socket_option<timeval>(socket, SO_RCVTIMEO)) {
    file.read_timeout = std::chrono::seconds(timeout->tv_sec) + std::chrono::microseconds(timeout->tv_usec);
  }
}

bool is_terminal(dev_t device) {
  const unsigned kind = major(device);
  std::error_code unknown;
  return kind - UNIX98_PTY_SLAVE_MAJOR < UNIX98_PTY_MAJOR_COUNT || kind == TTYAUX_MAJOR ||
         std::filesystem::read_symlink(fmt::format("/sys/dev/char/{}:{}/subsystem", kind, minor(device)), unknown)
                 .filename() == "tty";
}

void describe_terminal(OpenFile& file, const Descriptor& terminal) {
  termios settings{};
  if (tcgetattr(terminal.number(), &settings) != 0 || (settings.c_lflag & ICANON) != 0) return;
  const std::chrono::milliseconds time(100 * settings.c_cc[VTIME]);
  const uint64_t least = settings.c_cc[VMIN];
  if (least == 0) file.read_timeout = time;
  if (least > 1 && time.count() == 0) file.least_read = least;
  // With both, the timer starts anew at each byte.
  if (least > 1 && time.count() != 0) file.read_timeout.reset();
}

}  // namespace

OpenFile open_file(pid_t thread, uint64_t descriptor) {
  using Kind = OpenFile::Kind;
  const int number = static_cast<int>(descriptor);
  const std::string path = fmt::format("/proc/{}/fd/{}", thread, number);
  OpenFile file;
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) return file;
  const std::string flags = process_field(thread, fmt::format("fdinfo/{}", number), "flags");
  file.is_blocking = (std::strtoul(flags.c_str(), nullptr, 8) & O_NONBLOCK) == 0;
  std::error_code unknown;
  if (std::filesystem::read_symlink(path, unknown).native().starts_with("anon_inode:")) {
    file.kind = Kind::kernel_object;
  } else if (S_ISSOCK(status.st_mode)) {
    describe_socket(file, copy_of_socket(thread, number), path);
  } else if (S_ISCHR(status.st_mode) && is_terminal(status.st_rdev)) {
    file.kind = Kind::terminal;
    // The master of a pseudoterminal shows the settings of its other end, and does not go by them.
    if (status.st_rdev != makedev(TTYAUX_MAJOR, 2)) describe_terminal(file, copy_of_descriptor(thread, number));
  } else if (S_ISCHR(status.st_mode)) {
    // Of these only /dev/kmsg has records, and so reads that are short by nature.
    constexpr unsigned kKernelLog = 11;
    if (major(status.st_rdev) == MEM_MAJOR && minor(status.st_rdev) != kKernelLog) file.kind = Kind::memory_device;
  } else if (S_ISFIFO(status.st_mode)) {
    file.kind = Kind::pipe;
  } else if (S_ISREG(status.st_mode)) {
    file.kind = Kind::regular;
  }
  return file;
}

}  // namespace cudatrace
