#include "analyzer/run/group_witness.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <optional>

#include "analyzer/run/held_signals.h"
#include "analyzer/run/helper.h"
#include "analyzer/run/processes.h"

namespace cudatrace {
namespace {

enum class ToWitness : char { question, stop };
constexpr GroupWitness::Signal kAnswer{};

void report_to_run(int channel, const GroupWitness::Signal& signal) {
  send(channel, &signal, sizeof signal, MSG_NOSIGNAL);
}

// Only a parent is told that a process has stopped or gone on, so this has to look.
void serve_as_witness(int channel, pid_t run, pid_t program) {
  constexpr int kLookEveryMs = 100;
  prctl(PR_SET_PDEATHSIG, SIGKILL);
  const HeldSignals signals;
  ToWitness request = ToWitness::question;
  for (int looks_at_stopped_run = 0;;) {
    std::array<pollfd, 2> watched = {{{channel, POLLIN}, {signals.descriptor(), POLLIN}}};
    if (poll(watched.data(), watched.size(), kLookEveryMs) != 0) {
      looks_at_stopped_run = 0;
      const bool has_request = watched[0].revents != 0;
      if (has_request && recv(channel, &request, sizeof request, 0) <= 0) return;
      while (const std::optional<siginfo_t> info = signals.take()) {
        report_to_run(channel, GroupWitness::Signal::of(*info));
      }
      if (has_request && request == ToWitness::question) report_to_run(channel, kAnswer);
    } else if (request == ToWitness::stop) {
      if (const char state = process_state(program); state != 'T' && state != 't') kill(run, SIGCONT);
    } else {
      // `run` cannot pass SIGSTOP on. One look is not enough, since it may fall within a SIGCONT for the whole job.
      looks_at_stopped_run = process_state(run) == 'T' ? looks_at_stopped_run + 1 : 0;
      if (looks_at_stopped_run == 2) kill(program, SIGSTOP);
    }
  }
}

bool tell_witness(int channel, ToWitness request) { return send(channel, &request, sizeof request, MSG_NOSIGNAL) > 0; }

}  // namespace

GroupWitness::~GroupWitness() { end_helper(pid_); }

void GroupWitness::start() {
  auto [ours, theirs] = message_channel();
  const int channel = theirs.number();
  pid_ = start_helper("signal-witness", {channel}, [&, run = getpid()] { serve_as_witness(channel, run, program_); });
  channel_ = pid_ > 0 ? std::move(ours) : Descriptor();
  unanswered_ = 0;
}

void GroupWitness::replace() {
  end_helper(pid_);
  start();
}

std::vector<GroupWitness::Signal> GroupWitness::take_signals() {
  std::vector<Signal> signals;
  for (Signal signal; pid_ > 0;) {
    const ssize_t size = recv(channel_.number(), &signal, sizeof signal, MSG_DONTWAIT);
    if (size < 0 && errno == EAGAIN) break;
    if (size <= 0) {
      replace();  // Someone has killed it.
      break;
    }
    if (signal == kAnswer) {
      --unanswered_;
    } else {
      signals.push_back(signal);
    }
  }
  return signals;
}

void GroupWitness::ask() {
  if (tell_witness(channel_.number(), ToWitness::question)) ++unanswered_;
}

void GroupWitness::announce_stop() { tell_witness(channel_.number(), ToWitness::stop); }

}  // namespace cudatrace
