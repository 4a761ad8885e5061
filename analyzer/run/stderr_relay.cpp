#include "analyzer/run/stderr_relay.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <string>

#include "analyzer/run/helper.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {
namespace {

constexpr size_t kLongestMessage = 65536;
constexpr int kLargestPipe = 8 << 20;
constexpr int kPatienceMs = 2000;

// All that is there, so that it ends where a write ended.
std::string read_available(int descriptor) {
  int size = 0;
  ioctl(descriptor, FIONREAD, &size);
  std::string bytes(size, '\0');
  if (size > 0) bytes.resize(std::max<ssize_t>(read(descriptor, bytes.data(), bytes.size()), 0));
  return bytes;
}

// Others may write to the same pipe. The kernel never splits a write of up to PIPE_BUF bytes, so pieces of that size
// that end with a line keep their lines and the program's apart.
Bytes next_lines(Bytes bytes) {
  if (bytes.size() <= PIPE_BUF) return bytes;
  const size_t line_end = bytes.rfind('\n', PIPE_BUF - 1);
  return line_end != Bytes::npos ? bytes.substr(0, line_end + 1) : bytes;
}

class RelayLoop {
 public:
  RelayLoop(int source, int control, int report) : source_(source), control_(control), report_(report) {}

  void run() {
    setsid();  // What kills or stops the job must not cut off the output that is on its way.
    [[maybe_unused]] const int moved = chdir("/");
    while (source_.number() >= 0 || report_.number() >= 0 || !unsent_.empty()) {
      if (!take_input() || !send_what_fits()) break;
      if (has_whole_report_ && owed_ == 0) report_ = {};
    }
    source_ = {};
    report_ = {};
    send_kept_output();
  }

 private:
  // Waits for input or for room. Returns false once stderr's reader has gone.
  bool take_input() {
    std::array<pollfd, 4> watched = {{{unsent_.empty() ? source_.number() : -1, POLLIN},
                                      {control_.number(), POLLIN},
                                      {has_whole_report_ ? -1 : report_.number(), POLLIN},
                                      {STDERR_FILENO, static_cast<short>(unsent_.empty() ? 0 : POLLOUT)}}};
    const bool holds_run = has_whole_report_ && report_.number() >= 0;
    if (poll(watched.data(), watched.size(), holds_run ? kPatienceMs : -1) == 0) report_ = {};
    const auto [source, control, report, destination] = watched;
    if ((destination.revents & ~POLLOUT) != 0) return false;
    if (source.revents != 0 && !take_program_output()) source_ = {};
    if (control.revents != 0) {
      take_program_output();
      send_kept_output();
    }
    if (report.revents != 0) {
      const std::string text = read_available(report_.number());
      has_whole_report_ = text.empty();
      unsent_ += text;
    }
    if (control.revents != 0 || report.revents != 0) owed_ = unsent_.size();
    return true;
  }

  bool take_program_output() {
    const std::string bytes = read_available(source_.number());
    keeper_.add(bytes);
    unsent_ += bytes;
    return !bytes.empty();
  }

  bool send_what_fits() {
    size_t sent = 0;
    while (sent < unsent_.size()) {
      const ssize_t count = write_without_waiting(next_lines(Bytes(unsent_).substr(sent)));
      if (count < 0 && errno != EAGAIN) return false;
      if (count > 0) {
        sent += count;
      } else if (!make_room(sent < owed_)) {
        break;
      }
    }
    unsent_.erase(0, sent);
    owed_ = excess(owed_, sent);
    return true;
  }

  // O_NONBLOCK on stderr itself would be shared with the parent.
  ssize_t write_without_waiting(Bytes bytes) const {
    if (reopened_.number() >= 0) return write(reopened_.number(), bytes.data(), bytes.size());
    const ssize_t count = send(STDERR_FILENO, bytes.data(), bytes.size(), MSG_DONTWAIT | MSG_NOSIGNAL);
    if (count >= 0 || errno != ENOTSOCK) return count;
    // This is a pipe of another user's, which cannot be opened again.
    pollfd room{.fd = STDERR_FILENO, .events = POLLOUT};
    return poll(&room, 1, 0) == 1 ? write(STDERR_FILENO, bytes.data(), std::min<size_t>(bytes.size(), PIPE_BUF)) : 0;
  }

  // While the program runs, its own pipe holds as much as the real one, which the reader may have enlarged. At its end
  // the real one is enlarged for the rest: the reader may be waiting for `run`, and whatever ends a container or a
  // batch job after `run` ends this process too. Returns whether it was.
  bool make_room(bool is_owed) const {
    const int size = fcntl(STDERR_FILENO, F_GETPIPE_SZ);
    if (is_owed) return size > 0 && size < kLargestPipe && fcntl(STDERR_FILENO, F_SETPIPE_SZ, 2 * size) > size;
    if (size > fcntl(source_.number(), F_GETPIPE_SZ)) fcntl(source_.number(), F_SETPIPE_SZ, size);
    return false;
  }

  void send_kept_output() {
    if (control_.number() < 0) return;
    const KeptOutput kept = keeper_.kept();
    for (const std::string& text : {kept.tail, kept.assertions}) {
      send(control_.number(), text.data(), text.size(), MSG_NOSIGNAL);
    }
    control_ = {};
  }

  Descriptor source_;
  Descriptor control_;
  Descriptor report_;
  Descriptor reopened_{open("/proc/self/fd/2", O_WRONLY | O_NONBLOCK)};
  std::string unsent_;
  size_t owed_ = 0;  // how much of unsent_ should be out before `run` exits; a daemon may have added more
  bool has_whole_report_ = false;
  OutputKeeper keeper_;
};

}  // namespace

StderrRelay::StderrRelay(int source) {
  auto control = message_channel();
  auto report = stream_channel();
  const int their_control = control.second.number();
  const int their_report = report.second.number();
  has_started_ = start_helper("stderr-relay", {source, their_control, their_report, STDERR_FILENO},
                              [&] { RelayLoop(source, their_control, their_report).run(); }) > 0;
  control_ = std::move(control.first);
  report_ = std::move(report.first);
}

KeptOutput StderrRelay::finish() {
  shutdown(control_.number(), SHUT_WR);
  KeptOutput kept;
  for (std::string* text : {&kept.tail, &kept.assertions}) {
    text->resize(kLongestMessage);
    text->resize(std::max<ssize_t>(recv(control_.number(), text->data(), text->size(), 0), 0));
  }
  if (pollfd gone{.fd = report_.number()}; poll(&gone, 1, 0) == 0) {
    real_stderr_ = Descriptor(fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
    dup2(report_.number(), STDERR_FILENO);
  }
  return kept;
}

StderrRelay::~StderrRelay() {
  if (real_stderr_.number() < 0) return;
  shutdown(report_.number(), SHUT_WR);
  char nothing = 0;
  recv(report_.number(), &nothing, sizeof nothing, 0);
  dup2(real_stderr_.number(), STDERR_FILENO);
}

}  // namespace cudatrace
