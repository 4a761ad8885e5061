// Holds the threads of a process still while one of them loads a library. The child of a fork in the middle of that
// would inherit a broken loader. A thread that a stop would disturb is left asleep, and is held once it wakes.
#pragma once

#include <sys/types.h>

#include <map>
#include <optional>

#include "analyzer/attach/safe_point.h"
#include "analyzer/attach/sleeper.h"
#include "analyzer/attach/tracer.h"

namespace cudatrace {

class Standstill {
 public:
  Standstill(Tracer& tracer, SafePoints& safe_points) : tracer_(tracer), safe_points_(safe_points) {}
  Standstill(const Standstill&) = delete;
  Standstill& operator=(const Standstill&) = delete;
  ~Standstill() { tracer_.release_all_but(); }

  // A stopped thread that may load a library now, or null.
  Tracee* find_host(Deadline deadline);
  [[nodiscard]] bool has_sleepers() const { return !sleepers_.empty(); }

  void hold_those_that_woke();
  void release_all_but(const Tracee& host);

 private:
  bool hold_all(Deadline deadline);
  bool hold_or_leave_asleep(pid_t thread);
  Tracee* hold(pid_t thread);
  Tracee* hold_in_timed_wait(pid_t thread, const Sleeper& sleeper, const Timeout& timeout, bool may_change_argument);
  std::optional<Wait> wait_of(pid_t thread, const Sleeper& sleeper);
  Safety safety_of(const Tracee& thread);
  Tracee* choose_host(const std::map<pid_t, Safety>& held);

  Tracer& tracer_;
  SafePoints& safe_points_;
  std::map<pid_t, Sleeper> sleepers_;
};

}  // namespace cudatrace
