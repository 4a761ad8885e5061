#include "analyzer/attach/transfers.h"

#include <fcntl.h>
#include <linux/aio_abi.h>
#include <sys/socket.h>
#include <sys/uio.h>

#include <algorithm>
#include <climits>
#include <ctime>

#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/open_file.h"

namespace cudatrace {
namespace {

// A list of buffers goes on one buffer at a time, since there is nowhere in the process to put a shorter list.
class Transfer {
 public:
  using Rest = std::optional<machine::SystemCall>;

  Transfer(const AddressSpace& space, pid_t thread, const machine::SystemCall& call)
      : space_(space), thread_(thread), call_(call), done_(call.result) {}

  [[nodiscard]] Rest rest() const {
    const auto& argument = call_.arguments;
    switch (call_.number) {
      case SYS_write:
        return output(SYS_write, in_buffer(1));
      case SYS_writev:
        return output(SYS_write, in_list(argument[1], argument[2]));
      case SYS_pwritev2:
        return argument[5] == 0 ? output(SYS_write, in_list(argument[1], argument[2])) : std::nullopt;
      case SYS_sendto:
        return output(SYS_sendto, in_buffer(1), argument[3]);
      case SYS_sendmsg:
        return output(SYS_sendto, in_message(), argument[2]);
      case SYS_read:
      case SYS_pread64:
        return input(SYS_read, in_buffer(1));
      case SYS_readv:
      case SYS_preadv:
        return input(SYS_read, in_list(argument[1], argument[2]));
      case SYS_preadv2:
        return argument[5] == 0 ? input(SYS_read, in_list(argument[1], argument[2])) : std::nullopt;
      case SYS_recvfrom:
        return input(SYS_recvfrom, in_buffer(1), argument[3]);
      case SYS_recvmsg:
        // A message that brings descriptors ends the call by nature.
        if (space_.field<msghdr>(argument[1], 0).msg_controllen != 0) return std::nullopt;
        return input(SYS_recvfrom, in_message(), argument[2]);
      case SYS_getrandom:
        return advanced(1, 0, 1);
      case SYS_sendfile:
        return takes_all(argument[0]) ? advanced(3) : std::nullopt;
      case SYS_copy_file_range:
        return advanced(4);
      case SYS_splice:
        return rest_of_splice();
      case SYS_sendmmsg:
        return waits(open_file(thread_, argument[0]), argument[3]) ? advanced(2, 1, sizeof(mmsghdr)) : std::nullopt;
      case SYS_recvmmsg:
        return rest_of_messages();
      case SYS_io_getevents:
        return rest_of_events();
    }
    return std::nullopt;
  }

 private:
  struct Buffer {
    uint64_t address = 0;
    uint64_t size = 0;
  };

  static bool waits(const OpenFile& file, uint64_t flags) { return file.is_blocking && (flags & MSG_DONTWAIT) == 0; }

  [[nodiscard]] Buffer in_buffer(int index) const {
    return {call_.arguments[index] + done_, call_.arguments[index + 1] - std::min(done_, call_.arguments[index + 1])};
  }

  [[nodiscard]] Buffer in_list(uint64_t list, uint64_t count) const {
    uint64_t skipped = done_;
    for (uint64_t i = 0; i < std::min<uint64_t>(count, IOV_MAX); ++i) {
      const auto buffer = space_.field<Buffer>(list + i * sizeof(iovec), 0);
      if (skipped < buffer.size) return {buffer.address + skipped, buffer.size - skipped};
      skipped -= buffer.size;
    }
    return {};
  }

  [[nodiscard]] Buffer in_message() const {
    const auto message = space_.field<msghdr>(call_.arguments[1], 0);
    return in_list(reinterpret_cast<uint64_t>(message.msg_iov), message.msg_iovlen);
  }

  [[nodiscard]] Rest output(long number, Buffer left, uint64_t flags = 0) const {
    using Kind = OpenFile::Kind;
    if (left.size == 0) return std::nullopt;
    const OpenFile file = open_file(thread_, call_.arguments[0]);
    const bool is_stream =
        file.kind == Kind::pipe || file.kind == Kind::terminal || file.kind == Kind::memory_device || file.is_socket();
    if (!is_stream || !waits(file, flags)) return std::nullopt;
    // A socket raises SIGPIPE only in a call that has sent nothing. The other two flags act once a call.
    constexpr uint64_t kZeroCopyOrFastOpen = 0x4000000 | 0x20000000;
    return machine::SystemCall{
        number, {call_.arguments[0], left.address, left.size, (flags & ~kZeroCopyOrFastOpen) | MSG_NOSIGNAL}};
  }

  [[nodiscard]] Rest input(long number, Buffer left, uint64_t flags = 0) const {
    if (left.size == 0 || (flags & MSG_PEEK) != 0) return std::nullopt;
    const OpenFile file = open_file(thread_, call_.arguments[0]);
    const bool wants_all = file.kind == OpenFile::Kind::memory_device ||
                           (file.kind == OpenFile::Kind::stream_socket && (flags & MSG_WAITALL) != 0);
    if (!waits(file, flags) || (!wants_all && done_ >= file.least_read)) return std::nullopt;
    const uint64_t size = wants_all ? left.size : std::min(left.size, file.least_read - done_);
    return machine::SystemCall{number, {call_.arguments[0], left.address, size, flags}};
  }

  // The same call for fewer items, and with the pointer to them moved on where it has one.
  [[nodiscard]] Rest advanced(int count, int items = 0, uint64_t item_size = 0) const {
    if (call_.arguments[count] <= done_) return std::nullopt;
    machine::SystemCall rest = call_;
    rest.arguments[count] -= done_;
    rest.arguments[items] += done_ * item_size;
    return rest;
  }

  // A pipe takes only what it has room for.
  [[nodiscard]] bool takes_all(uint64_t descriptor) const {
    const OpenFile file = open_file(thread_, descriptor);
    return file.kind != OpenFile::Kind::pipe && file.is_blocking;
  }

  // Having moved something, splice waits for its output but not for its pipe to fill again.
  [[nodiscard]] Rest rest_of_splice() const {
    Rest rest = takes_all(call_.arguments[2]) ? advanced(4) : std::nullopt;
    if (rest) rest->arguments[5] |= SPLICE_F_NONBLOCK;
    return rest;
  }

  // The call has written back what is left of its timeout.
  [[nodiscard]] Rest rest_of_messages() const {
    const uint64_t flags = call_.arguments[3];
    const auto left = space_.field<timespec>(call_.arguments[4], 0);
    const bool has_timed_out = call_.arguments[4] != 0 && left.tv_sec == 0 && left.tv_nsec == 0;
    const bool wants_all = (flags & MSG_WAITFORONE) == 0 && waits(open_file(thread_, call_.arguments[0]), flags);
    return wants_all && !has_timed_out ? advanced(2, 1, sizeof(mmsghdr)) : std::nullopt;
  }

  [[nodiscard]] Rest rest_of_events() const {
    Rest rest = advanced(1, 3, sizeof(io_event));
    if (rest) rest->arguments[2] -= done_;
    return rest;
  }

  const AddressSpace& space_;
  pid_t thread_;
  const machine::SystemCall& call_;
  uint64_t done_;
};

}  // namespace

std::optional<machine::SystemCall> rest_of_transfer(const AddressSpace& space, pid_t thread,
                                                    const machine::SystemCall& call) {
  constexpr long kLargestTransfer = 0x7ffff000;
  if (call.result <= 0 || call.result >= kLargestTransfer) return std::nullopt;
  return Transfer(space, thread, call).rest();
}

}  // namespace cudatrace
