#pragma once

#include <csignal>
#include <optional>

#include "analyzer/support/file.h"

namespace cudatrace {

// Every signal is blocked and waited for, so that there is no handler and no moment at which one is lost.
class HeldSignals {
 public:
  HeldSignals();
  HeldSignals(const HeldSignals&) = delete;
  HeldSignals& operator=(const HeldSignals&) = delete;
  // Signals that came too late for the program are dropped. From then on, another Ctrl-C ends the report.
  ~HeldSignals();

  void restore_in_child() const;

  [[nodiscard]] int descriptor() const { return arrivals_.number(); }  // readable while a signal is pending
  [[nodiscard]] std::optional<siginfo_t> take() const;                 // does not wait

 private:
  sigset_t held_{};
  sigset_t inherited_mask_{};
  void (*inherited_child_action_)(int) = nullptr;
  Descriptor arrivals_;
};

// Lets the signal do to this process what it does by default, even if it was blocked or ignored.
void take_default_action(int signal);

}  // namespace cudatrace
