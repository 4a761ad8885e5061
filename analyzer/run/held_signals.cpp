#include "analyzer/run/held_signals.h"

#include <sys/signalfd.h>

#include <cerrno>
#include <cstring>

namespace cudatrace {

HeldSignals::HeldSignals() {
  sigfillset(&held_);
  arrivals_ = Descriptor(signalfd(-1, &held_, SFD_CLOEXEC));
  if (arrivals_.number() < 0) throw InputError("cannot wait for signals: {}", std::strerror(errno));
  sigprocmask(SIG_BLOCK, &held_, &inherited_mask_);
  // An ignored SIGCHLD would discard the program's exit status.
  inherited_child_action_ = std::signal(SIGCHLD, SIG_DFL);
}

HeldSignals::~HeldSignals() {
  while (take()) {
  }
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

void HeldSignals::restore_in_child() const {
  std::signal(SIGCHLD, inherited_child_action_);
  sigprocmask(SIG_SETMASK, &inherited_mask_, nullptr);
}

std::optional<siginfo_t> HeldSignals::take() const {
  const timespec no_wait{};
  siginfo_t info{};
  return sigtimedwait(&held_, &info, &no_wait) > 0 ? std::optional(info) : std::nullopt;
}

void take_default_action(int signal) {
  sigset_t only;
  sigemptyset(&only);
  sigaddset(&only, signal);
  std::signal(signal, SIG_DFL);
  std::raise(signal);
  sigprocmask(SIG_UNBLOCK, &only, nullptr);
  sigprocmask(SIG_BLOCK, &only, nullptr);
}

}  // namespace cudatrace
