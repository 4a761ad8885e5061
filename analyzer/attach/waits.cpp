#include "analyzer/attach/waits.h"

#include <linux/futex.h>
#include <sys/socket.h>

#include <algorithm>
#include <cerrno>
#include <ctime>

#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/open_file.h"

namespace cudatrace {
namespace {

std::optional<Wait> wait_for_input(const OpenFile& file, uint64_t flags) {
  using Kind = OpenFile::Kind;
  const bool is_known = file.kind != Kind::other && file.kind != Kind::regular && file.kind != Kind::memory_device;
  if (!is_known || !file.read_timeout || file.least_read > 1 || (flags & MSG_WAITALL) != 0) return std::nullopt;
  if (file.read_timeout->count() == 0) return Wait{};
  return Wait{Timeout{*file.read_timeout, file.is_socket() ? -EAGAIN : 0}};
}

}  // namespace

std::optional<Wait> as_wait(const AddressSpace& space, pid_t thread, const machine::SystemCall& call) {
  const auto& argument = call.arguments;
  const auto in_milliseconds = [&](int index, bool is_resumed) {
    const std::chrono::milliseconds length(static_cast<int>(argument[index]));
    return length.count() < 0 ? Wait{} : Wait{Timeout{length, 0, index, is_resumed}};
  };
  const auto in_timespec = [&](int index, long result, bool is_resumed) {
    constexpr time_t kNever = time_t{1} << 31;
    const auto time = space.field<timespec>(argument[index], 0);
    if (argument[index] == 0 || time.tv_sec > kNever) return Wait{};
    return Wait{
        Timeout{std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec), result, -1, is_resumed}};
  };
  switch (call.number) {
    // The first three write what is left of their timeout back, and the others have none.
    case SYS_select:
    case SYS_pselect6:
    case SYS_ppoll:
    case SYS_restart_syscall:
    case SYS_pause:
    case SYS_rt_sigsuspend:
    case SYS_wait4:
    case SYS_waitid:
    case SYS_flock:
    case SYS_fcntl:
    case SYS_msgrcv:
    case SYS_semop:
    case SYS_mq_timedreceive:  // It takes the time at which to give up.
      return Wait{};
    case SYS_futex:
      return (argument[1] & FUTEX_CMD_MASK) == FUTEX_WAIT ? in_timespec(3, -ETIMEDOUT, true) : Wait{};
    case SYS_nanosleep:
      return in_timespec(0, 0, true);
    case SYS_clock_nanosleep:
      return (argument[1] & TIMER_ABSTIME) == 0 ? in_timespec(2, 0, true) : Wait{};
    case SYS_poll:
      return in_milliseconds(2, true);
    case SYS_epoll_wait:
    case SYS_epoll_pwait:
      return in_milliseconds(3, false);
    case SYS_epoll_pwait2:
      return in_timespec(3, 0, false);
    case SYS_rt_sigtimedwait:
      return in_timespec(2, -EAGAIN, false);
    case SYS_semtimedop:
      return in_timespec(3, -EAGAIN, false);
    case SYS_io_getevents:
      return argument[1] <= 1 ? std::optional(in_timespec(4, 0, false)) : std::nullopt;
    case SYS_read:
    case SYS_readv:
    case SYS_accept:
    case SYS_accept4:
      return wait_for_input(open_file(thread, argument[0]), 0);
    case SYS_recvfrom:
      return wait_for_input(open_file(thread, argument[0]), argument[3]);
    case SYS_recvmsg:
      return wait_for_input(open_file(thread, argument[0]), argument[2]);
    default:
      return std::nullopt;
  }
}

}  // namespace cudatrace
