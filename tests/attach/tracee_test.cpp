// The commands stop no thread that they see asleep in a transfer, but a running one may enter it at the last moment.
// These tests lose that race on purpose.
#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/sendfile.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <sys/uio.h>
#include <sys/wait.h>
#include <termios.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <random>
#include <string>
#include <thread>

#include "analyzer/attach/procfs.h"
#include "analyzer/attach/tracer.h"

namespace cudatrace {
namespace {

// A socket takes 17 pages at once from sendfile.
const ssize_t kSize = std::max(1 << 20, 64 * getpagesize());

std::string random_bytes() {
  std::mt19937 random(1);
  std::string bytes(kSize, '\0');
  for (char& byte : bytes) byte = static_cast<char>(random());
  return bytes;
}

// A child that exits with 0 if its work returns true.
class Child {
 public:
  explicit Child(const std::function<bool()>& work) : pid_(fork()) {
    if (pid_ != 0) return;
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    prctl(PR_SET_PTRACER, PR_SET_PTRACER_ANY, 0, 0, 0);
    _exit(work() ? 0 : 1);
  }

  [[nodiscard]] pid_t pid() const { return pid_; }

  void wait_until_asleep() const {
    while (procfs::status(pid_, "State").find_first_of("SZ") != 0) std::this_thread::yield();
  }

  void stop_briefly(const std::function<void(Tracer&, Tracee&)>& meanwhile = [](Tracer&, Tracee&) {}) const {
    wait_until_asleep();
    TracerProcess helper(pid_, {}, [&](Tracer& tracer) {
      Tracee* thread = tracer.hold(pid_);
      if (thread != nullptr) meanwhile(tracer, *thread);
      tracer.answer(thread != nullptr ? "stopped" : "not stopped");
    });
    EXPECT_EQ(helper.answer(), "stopped");
  }

  [[nodiscard]] bool succeeds() const {
    int status = 0;
    return waitpid(pid_, &status, 0) == pid_ && status == 0;
  }

 private:
  pid_t pid_;
};

struct Ends {
  Descriptor reader, writer;
};

Ends ends_of(const std::string& kind) {
  std::array<int, 2> ends{-1, -1};
  if (kind == "pipe") {
    EXPECT_EQ(pipe(ends.data()), 0);
    fcntl(ends[1], F_SETPIPE_SZ, 64 << 10);  // Where pages are large, it would hold everything.
  } else if (kind == "socket") {
    socketpair(AF_UNIX, SOCK_STREAM, 0, ends.data());
  } else {
    ends[0] = posix_openpt(O_RDWR | O_NOCTTY);
    unlockpt(ends[0]);
    ends[1] = open(ptsname(ends[0]), O_RDWR | O_NOCTTY);
    termios raw{};
    cfmakeraw(&raw);
    tcsetattr(ends[1], TCSANOW, &raw);
  }
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

std::string read_all(Ends& ends) {
  ends.writer = Descriptor();
  std::string all;
  std::array<char, 1 << 16> piece{};
  for (ssize_t size = 0; (size = read(ends.reader.number(), piece.data(), piece.size())) > 0;)
    all.append(piece.data(), size);
  return all;
}

std::array<iovec, 4> in_pieces(std::string& bytes) {
  const size_t half = bytes.size() / 2;
  return {{{bytes.data(), 3}, {nullptr, 0}, {&bytes[3], half}, {&bytes[3 + half], half - 3}}};
}

TEST(Tracee, OutputThatAStopCutShortIsFinished) {
  std::string bytes = random_bytes();
  std::array<iovec, 4> pieces = in_pieces(bytes);
  const msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const auto by_write = [&](int out) { return write(out, bytes.data(), kSize); };
  const auto by_writev = [&](int out) { return writev(out, pieces.data(), pieces.size()); };
  const std::map<std::string, std::function<ssize_t(int)>> ways{
      {"pipe write", by_write},
      {"pipe writev", by_writev},
      {"terminal write", by_write},
      {"socket writev", by_writev},
      {"socket send", [&](int out) { return send(out, bytes.data(), kSize, 0); }},
      {"socket sendmsg", [&](int out) { return sendmsg(out, &message, 0); }},
      {"socket sendfile",
       [&](int out) {
         const int file = fileno(std::tmpfile());
         off_t offset = 0;
         return by_write(file) == kSize ? sendfile(out, file, &offset, kSize) : -1;
       }},
      {"socket splice", [&](int out) {
         const Ends source = ends_of("pipe");
         fcntl(source.writer.number(), F_SETPIPE_SZ, kSize);
         if (by_write(source.writer.number()) != kSize) return ssize_t{-1};
         return splice(source.reader.number(), nullptr, out, nullptr, 2 * kSize, 0);
       }}};
  for (const auto& way : ways) {
    SCOPED_TRACE(way.first);
    if (way.first == "socket splice" && fcntl(ends_of("pipe").writer.number(), F_SETPIPE_SZ, kSize) < 0) continue;
    Ends ends = ends_of(way.first.substr(0, way.first.find(' ')));
    const Child child([&] { return way.second(ends.writer.number()) == kSize; });
    child.stop_briefly();
    child.wait_until_asleep();
    kill(child.pid(), SIGWINCH);
    EXPECT_TRUE(read_all(ends) == bytes);
    EXPECT_TRUE(child.succeeds());
  }
}

TEST(Tracee, InputThatAStopCutShortIsFinished) {
  const std::string bytes = random_bytes();
  std::string got(kSize, '\0');
  std::array<iovec, 4> pieces = in_pieces(got);
  msghdr message{.msg_iov = pieces.data(), .msg_iovlen = pieces.size()};
  const std::map<std::string, std::function<ssize_t(int)>> ways{
      {"recv", [&](int in) { return recv(in, got.data(), kSize, MSG_WAITALL); }},
      {"recvmsg", [&](int in) { return recvmsg(in, &message, MSG_WAITALL); }}};
  for (const auto& way : ways) {
    SCOPED_TRACE(way.first);
    Ends ends = ends_of("socket");
    ASSERT_EQ(write(ends.writer.number(), bytes.data(), 100), 100);
    const Child child([&] { return way.second(ends.reader.number()) == kSize && got == bytes; });
    ends.reader = Descriptor();
    child.stop_briefly();
    EXPECT_EQ(send(ends.writer.number(), &bytes[100], kSize - 100, MSG_NOSIGNAL), kSize - 100);
    EXPECT_TRUE(child.succeeds());
  }
}

TEST(Tracee, AReadThatIsShortByNatureStaysShort) {
  const Ends ends = ends_of("socket");
  const Child child([&] {
    std::array<char, 100> got{};
    return read(ends.reader.number(), got.data(), got.size()) == 3;
  });
  child.stop_briefly();
  ASSERT_EQ(write(ends.writer.number(), "abc", 3), 3);
  EXPECT_TRUE(child.succeeds());
}

TEST(Tracee, AHandledSignalStillCutsATransferShort) {
  const std::string bytes = random_bytes();
  const Ends ends = ends_of("pipe");
  const Child child([&] {
    std::signal(SIGUSR1, [](int) {});
    return write(ends.writer.number(), bytes.data(), kSize) == fcntl(ends.writer.number(), F_GETPIPE_SZ);
  });
  child.stop_briefly();
  child.wait_until_asleep();
  kill(child.pid(), SIGUSR1);
  EXPECT_TRUE(child.succeeds());
}

// The thread is then at the very place where a stop would have left it, with the result that a stop would have caused.
TEST(Tracee, ACallThatAHandlerCutShortStaysSoWhenTheStopComesAsItReturns) {
  static volatile uint64_t may_return = 0;
  static int output = -1;
  const auto handler = [](int) {
    while (may_return == 0) usleep(1000);
    static_cast<void>(!dup(output));  // The result is left in the register of a first argument.
  };
  const std::string bytes = random_bytes();
  std::string signal_stack(1 << 17, '\0');
  for (const int flags : {0, SA_ONSTACK}) {
    Ends ends = ends_of("pipe");
    output = ends.writer.number();
    const Child child([&] {
      const stack_t stack{.ss_sp = signal_stack.data(), .ss_size = signal_stack.size()};
      struct sigaction action {};
      action.sa_handler = handler;
      action.sa_flags = flags;
      sigaltstack(&stack, nullptr);
      sigaction(SIGUSR1, &action, nullptr);
      return write(output, bytes.data(), kSize) == fcntl(output, F_GETPIPE_SZ);
    });
    child.wait_until_asleep();
    kill(child.pid(), SIGUSR1);
    while (!procfs::has_bit(child.pid(), "SigBlk", SIGUSR1 - 1)) std::this_thread::yield();
    child.stop_briefly([&](Tracer&, Tracee& thread) {
      if (!thread.write(reinterpret_cast<uint64_t>(&may_return), "1")) return;
      do {
        thread.step();
        thread.wait(Deadline::max());
      } while (machine::system_call(thread.registers()).value_or(machine::SystemCall{}).number != SYS_rt_sigreturn);
      thread.stop(Deadline::max());
    });
    EXPECT_LT(std::ssize(read_all(ends)), kSize) << flags;
    EXPECT_TRUE(child.succeeds()) << flags;
  }
}

// Only a handler may cut a call short, and the stream of bytes must stay whole either way.
TEST(Tracee, StopsAtRandomMomentsAmongSignalsChangeNothing) {
  static volatile uint64_t may_end = 0;
  static volatile sig_atomic_t was_handled = 0;
  const std::string bytes = random_bytes();
  Ends ends = ends_of("pipe");
  const Child writer([&] {
    struct sigaction action {};
    action.sa_handler = [](int) { was_handled = 1; };
    sigaction(SIGALRM, &action, nullptr);
    const itimerval often{{0, 3000}, {0, 3000}};
    setitimer(ITIMER_REAL, &often, nullptr);
    const int nothing = epoll_create1(0);
    int waits = 0;  // It keeps the registers of each call from being those of an earlier one.
    for (ssize_t done = 0; may_end == 0 || done != 0; done %= kSize) {
      const ssize_t wanted = std::min<ssize_t>(kSize - done, 128 << 10);
      epoll_event event{};
      was_handled = 0;
      const ssize_t written = write(ends.writer.number(), &bytes[done], wanted);
      const int events = epoll_wait(nothing, &event, ++waits, 1);
      if ((written != wanted || events != 0) && was_handled == 0) return false;
      done += std::max<ssize_t>(written, 0);
    }
    return true;
  });
  ends.writer = Descriptor();
  const Child reader([&] {
    FILE* input = fdopen(ends.reader.number(), "r");
    std::string got(kSize, '\0');
    while (std::fread(got.data(), kSize, 1, input) == 1) {
      if (got != bytes) return false;
    }
    return true;
  });
  ends.reader = Descriptor();
  writer.stop_briefly([&](Tracer& tracer, Tracee& first) {
    std::mt19937 random(1);
    Tracee* thread = &first;
    for (int stops = 0; stops < 300 && thread != nullptr; ++stops) {
      tracer.release(writer.pid());
      while (!tracer.let_go()) wait_for_any_tracee();
      usleep(random() % 2000);
      thread = tracer.hold(writer.pid());
    }
    if (thread == nullptr || !thread->write(reinterpret_cast<uint64_t>(&may_end), "1")) kill(writer.pid(), SIGKILL);
  });
  EXPECT_TRUE(writer.succeeds());
  EXPECT_TRUE(reader.succeeds());
}

TEST(Tracee, ARepeatedWaitEndsWhenItsTimeIsUp) {
  constexpr timespec kHour{.tv_sec = 3600};
  const Child child([&] {
    sigset_t none;
    sigemptyset(&none);
    return sigtimedwait(&none, nullptr, &kHour) == -1 && errno == EAGAIN;
  });
  child.stop_briefly([&](Tracer& tracer, Tracee& thread) {
    const Timeout timeout = *as_wait(tracer.space(), thread.id(), *machine::system_call(thread.registers()))->timeout;
    thread.keep_timeout({timeout, deadline_in(std::chrono::milliseconds(20)) - std::chrono::hours(1) + timeout.length});
  });
  EXPECT_TRUE(child.succeeds());
}

}  // namespace
}  // namespace cudatrace
