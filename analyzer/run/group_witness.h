#pragma once

#include <sys/types.h>

#include <csignal>
#include <vector>

#include "analyzer/support/file.h"

namespace cudatrace {

// A signal that was sent to `run` alone must be passed on to the program, and one that was sent to the whole job must
// not, or the program would get it twice. Linux does not tell the receiver which it was. So an idle process stands in
// the same group, and a signal that has reached it has also reached the program.
//
// A stopped `run` can do nothing, so the witness also sees to it that `run` and the program stop and go on together.
class GroupWitness {
 public:
  struct Signal {
    int number = 0;
    int code = 0;
    pid_t sender = 0;

    static Signal of(const siginfo_t& info) { return {info.si_signo, info.si_code, info.si_pid}; }
    bool operator==(const Signal&) const = default;
  };

  explicit GroupWitness(pid_t program) : program_(program) { start(); }
  GroupWitness(const GroupWitness&) = delete;
  GroupWitness& operator=(const GroupWitness&) = delete;
  ~GroupWitness();

  // Both are -1 when no process could be started.
  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] int descriptor() const { return channel_.number(); }  // readable when there is something to take

  // The signals that it has reported since the last call. This does not wait.
  std::vector<Signal> take_signals();

  // Once owes_answer() is false again, every signal that it had before this call has been taken.
  void ask();
  [[nodiscard]] bool owes_answer() const { return unanswered_ > 0; }

  // Until the next question, it continues `run` as soon as the program is no longer stopped.
  void announce_stop();

  void replace();

 private:
  void start();

  pid_t program_;
  pid_t pid_ = -1;
  Descriptor channel_;
  int unanswered_ = 0;
};

}  // namespace cudatrace
