#include "analyzer/attach/tracer.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/file.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <thread>
#include <vector>

#include "analyzer/attach/procfs.h"
#include "analyzer/run/helper.h"
#include "analyzer/support/error.h"

namespace cudatrace {
namespace {

// The first byte of a message from the helper.
constexpr char kAnswer = 'a';
constexpr char kFailure = 'f';
constexpr char kStayingBehind = 's';

void send_message(int channel, char kind, std::string_view text = {}) {
  const std::string message = kind + std::string(text);
  send(channel, message.data(), message.size(), MSG_NOSIGNAL);
}

// It is empty once the helper has ended.
std::string receive_message(int channel) {
  std::string message(16 << 10, '\0');
  ssize_t size = 0;
  do {
    size = recv(channel, message.data(), message.size(), 0);
  } while (size < 0 && errno == EINTR);
  message.resize(std::max<ssize_t>(size, 0));
  return message;
}

// A thread can have only one tracer, so the helpers of several commands take turns. Anyone may hold this lock, which is
// therefore not waited for beyond the deadline.
Descriptor take_turn(pid_t pid, Deadline deadline) {
  Descriptor process(open(fmt::format("/proc/{}", pid).c_str(), O_RDONLY | O_CLOEXEC));
  while (flock(process.number(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK && !has_passed(deadline)) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return process;
}

void serve(pid_t pid, int channel, std::chrono::milliseconds patience, const std::function<void(Tracer&)>& work) {
  setsid();  // A signal to the command's process group must not reach it.
  std::signal(SIGCHLD, SIG_DFL);
  Descriptor turn = take_turn(pid, deadline_in(patience));
  Tracer tracer(pid, channel);
  std::string failure;
  try {
    work(tracer);
  } catch (const std::exception& error) {
    failure = reason_for(error);
  }
  tracer.release_all_but();
  turn = Descriptor();
  if (!failure.empty()) send_message(channel, kFailure, failure);
  if (!tracer.let_go()) send_message(channel, kStayingBehind);
  while (!tracer.let_go()) wait_for_any_tracee();
}

}  // namespace

Tracee* Tracer::hold(pid_t thread) {
  constexpr std::chrono::milliseconds kTimeToStop(500);
  if (released_.contains(thread)) return nullptr;
  Tracee& tracee = held_.try_emplace(thread, space_, thread).first->second;
  if (tracee.stop(deadline_in(kTimeToStop))) return &tracee;
  release(thread);
  return nullptr;
}

void Tracer::release(pid_t thread) {
  released_.insert(held_.extract(thread));
  let_go();
}

void Tracer::release_all_but(pid_t kept) {
  auto node = held_.extract(kept);
  released_.merge(held_);
  held_.insert(std::move(node));
  let_go();
}

bool Tracer::let_go() {
  for (auto entry = released_.begin(); entry != released_.end();) {
    entry = entry->second.let_go() ? released_.erase(entry) : std::next(entry);
  }
  return released_.empty();
}

void Tracer::answer(std::string_view text) const { send_message(channel_, kAnswer, text); }

void Tracer::fail(std::string_view reason) const {
  send_message(channel_, kFailure, reason);
  send_message(channel_, kStayingBehind);
}

bool Tracer::is_dismissed(std::chrono::milliseconds patience) const {
  pollfd channel{.fd = channel_, .events = POLLIN};
  return poll(&channel, 1, static_cast<int>(patience.count())) != 0;
}

TracerProcess::TracerProcess(pid_t pid, std::chrono::milliseconds patience, const std::function<void(Tracer&)>& work) {
  auto ends = message_channel();
  const int theirs = ends.second.number();
  helper_ = start_helper(procfs::kHelperName, {theirs}, [&] { serve(pid, theirs, patience, work); });
  if (helper_ < 0) throw InputError("cannot start a helper process: {}", std::strerror(errno));
  channel_ = std::move(ends.first);
}

TracerProcess::~TracerProcess() {
  shutdown(channel_.number(), SHUT_WR);
  for (std::string message; !(message = receive_message(channel_.number())).empty();) {
    if (message.front() == kStayingBehind) return;
  }
  waitpid(helper_, nullptr, 0);
}

std::string TracerProcess::answer() {
  const std::string message = receive_message(channel_.number());
  if (message.starts_with(kAnswer)) return message.substr(1);
  throw InputError("{}", message.starts_with(kFailure) ? message.substr(1) : "the helper process ended early");
}

}  // namespace cudatrace
