// All use of ptrace happens in a helper process. It outlives the command, however that ends, until it has let go of
// every thread, which may take as long as a system call that it has to finish.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <string_view>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/tracee.h"
#include "analyzer/support/file.h"

namespace cudatrace {

// The helper's side.
class Tracer {
 public:
  using Threads = std::map<pid_t, Tracee>;

  Tracer(pid_t pid, int channel) : space_(pid), channel_(channel) {}

  AddressSpace& space() { return space_; }
  Threads& held() { return held_; }

  // Stops the thread. Null when it has ended, does not stop soon, or is still being let go.
  Tracee* hold(pid_t thread);
  void release(pid_t thread);
  void release_all_but(pid_t kept = 0);
  // Keeps the released threads going, and returns whether the last of them is free.
  bool let_go();

  void answer(std::string_view text) const;
  // Makes the command throw this as an InputError, and go on without waiting for the helper.
  void fail(std::string_view reason) const;
  // Whether the command has ended, or has no more use for the helper.
  [[nodiscard]] bool is_dismissed(std::chrono::milliseconds patience = {}) const;

 private:
  AddressSpace space_;
  int channel_;
  Threads held_;
  Threads released_;
};

// The command's side.
class TracerProcess {
 public:
  // The work waits at most `patience` for that of another command on the same process.
  TracerProcess(pid_t pid, std::chrono::milliseconds patience, const std::function<void(Tracer&)>& work);
  TracerProcess(const TracerProcess&) = delete;
  TracerProcess& operator=(const TracerProcess&) = delete;
  // Returns once no thread is stopped.
  ~TracerProcess();

  // Throws the InputError that the work threw.
  std::string answer();

 private:
  pid_t helper_ = -1;
  Descriptor channel_;
};

}  // namespace cudatrace
