// One thread of another process, under ptrace. A stop interrupts the thread's system call as a signal would, and this
// undoes that: a failed call is repeated, a transfer is finished, and a timeout ends when it would have.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string_view>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"
#include "analyzer/attach/waits.h"

namespace cudatrace {

using Deadline = std::chrono::steady_clock::time_point;

inline Deadline deadline_in(std::chrono::milliseconds time) { return std::chrono::steady_clock::now() + time; }
inline bool has_passed(Deadline deadline) { return std::chrono::steady_clock::now() >= deadline; }

// Returns when a tracee may have stopped, or after a moment. SIGCHLD must be blocked.
void wait_for_any_tracee();

struct RunningTimeout {
  Timeout timeout;
  Deadline end;
  bool may_change_argument = false;  // the program does not look at that register again
};

// Only a Tracer makes these.
class Tracee {
 public:
  enum class Event { stopped, system_call, signal, ended, timed_out };

  // The thread runs on until stop(). Throws InputError when tracing it is not allowed.
  Tracee(const AddressSpace& space, pid_t thread);
  Tracee(const Tracee&) = delete;
  Tracee& operator=(const Tracee&) = delete;

  [[nodiscard]] pid_t id() const { return id_; }
  [[nodiscard]] bool has_ended() const { return state_ == State::ended; }
  [[nodiscard]] bool is_suspended() const { return is_suspended_; }  // by job control, with its whole process
  // Job control and a signal with a handler would have ended its call anyway. An ignored signal interrupts it only
  // because the thread is traced.
  [[nodiscard]] bool would_be_interrupted() const { return is_suspended_ || has_handler_to_run(); }
  [[nodiscard]] int stops_at_calls() const { return stops_at_calls_; }

  // Brings it to a stop from which it can be sent anywhere. False when it ends or the deadline passes first.
  bool stop(Deadline deadline);
  // That of the wait in which it was stopped.
  void keep_timeout(const RunningTimeout& timeout) { timeout_ = timeout; }

  // Lets it run to the next edge of a system call, and hands on the signal that it last stopped for.
  void step();
  Event wait(Deadline deadline);

  // It never waits, and must be called until it returns true. Meanwhile the thread goes on with its system call.
  bool let_go();

  // These need it stopped. The last two return whether they succeeded.
  [[nodiscard]] const machine::Registers& registers() const { return registers_; }
  bool set_registers(const machine::Registers& registers);
  [[nodiscard]] bool write(uint64_t address, std::string_view words) const;  // even to code

 private:
  enum class State { running, stopped, ended };

  Event note_stop(int status);

  [[nodiscard]] bool has_handler_to_run() const;
  void carry_on();
  void carry_on_after(Event event);
  [[nodiscard]] bool is_time_up() const { return timeout_ && has_passed(timeout_->end); }

  const AddressSpace& space_;
  pid_t id_;
  State state_ = State::running;
  bool is_suspended_ = false;
  int signal_ = 0;
  int stops_at_calls_ = 0;
  machine::Registers registers_{};
  std::optional<RunningTimeout> timeout_;
  std::optional<machine::Registers> final_registers_;  // those that the program will see, once let_go() has begun
  bool is_inside_call_ = false;
};

}  // namespace cudatrace
