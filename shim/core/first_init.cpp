#include "shim/core/first_init.h"

#include "shim/core/stack.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

CUDATRACE_PER_PROCESS std::atomic<bool> has_first_init = false;

// This outlives a fork, which the stack's record does not.
constinit struct {
  std::atomic<format::Time> time = 0;
  uint32_t pid = 0;
  SavedStack* saved = nullptr;
} first_init;

}  // namespace

void record_init_before(format::Time time) {
  has_first_init = true;
  status().init_time = first_init.time = time;
  status().init_pid = first_init.pid = getpid();
  keep_flushing();
}

void record_first_init(Call& call) {
  record_init_before(call.record.start);
  status().init_stack = call.record.stack;
  first_init.saved = make<SavedStack>();
  if (first_init.saved != nullptr) save_stack(call.thread, call.registers, *first_init.saved);
}

void record_inherited_init() {
  if (has_first_init || first_init.time == 0 || has_first_init.exchange(true)) return;
  status().init_time = first_init.time;
  status().init_pid = first_init.pid;
  if (first_init.saved != nullptr) status().init_stack = restore_stack(*first_init.saved);
}

}  // namespace cudatrace::shim
