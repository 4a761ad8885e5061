// The general path of a wrapped call. Queries (entry.S) and launches (quick_launch.cpp) have shorter ones for the
// steady state, and come here for all else.

#include "shim/sources/dispatch.h"

#include "shim/core/driver.h"
#include "shim/core/functions.h"
#include "shim/core/pending.h"
#include "shim/evidence/wait.h"
#include "shim/sources/actions.h"
#include "shim/sources/check.h"
#include "shim/sources/cupti.h"
#include "shim/sources/driver_log.h"
#include "shim/sources/exports.h"
#include "shim/sources/loader.h"
#include "shim/sources/rebind.h"
#include "shim/sources/runtimes.h"
#include "shim/sources/targets.h"
#include "shim/track/init.h"

namespace cudatrace::shim {

static_assert(offsetof(ThreadLocal, record) == CUDATRACE_RECORD && offsetof(ThreadLocal, busy) == CUDATRACE_BUSY);
static_assert(offsetof(format::Thread, outer.function) == CUDATRACE_PENDING_OUTER);
static_assert(offsetof(format::Thread, driver.function) == CUDATRACE_PENDING_DRIVER);
static_assert(sizeof(format::Thread) + sizeof(format::ItemHeader) == CUDATRACE_COUNTS && kWrapperCount < 1 << 15);

// Beyond its Action, a wrapped call may show where else the program's calls can be seen.
void finish_wrapped_call(Call& call, uint64_t value) {
  call.complete(value);
  finish_call(call);
  if (call.thread.checks_calls) check_after(call);
  if (call.info.action == Action::proc_address) track_proc_address(call);
  if (call.info.action == Action::init && !call.failed()) examine_runtimes();
  if (call.is_new_failure && is_in_watched_runtime(call.registers.return_address)) watch_last_error();
}

extern "C" uint64_t cudatrace_finish_query(const Registers* registers, format::Id function, uint64_t value) {
  const Busy busy;
  Call call(*this_thread.thread, function, *registers);
  finish_wrapped_call(call, value);
  return value;
}

namespace {

void prepare_wrapped_call(Call& call) {
  if (call.info.action == Action::init && !driver.initialized) listen_to_driver_log();
  if (call.info.action == Action::listen_to_log) filter_program_log(call.registers);
  if (call.info.action == Action::subscribe) give_way_to_profiler();
  if (call.thread.checks_calls) check_before(call);
  prepare_call(call);
}

// A call that forks returns twice, and the child must leave the parent's trace alone.
bool still_owns(const Thread& thread) { return this_thread.thread == &thread; }

uint64_t query(Thread& thread, format::Id function, const Registers& registers, uint64_t target) {
  const FunctionInfo& info = kFunctions[function];
  Pending pending(thread, {.function = function}, registers);
  if (thread.counts[function] == 1) pending.show_arguments();
  const uint64_t value = cudatrace_invoke(target, &registers, info.stack_words);
  if (!still_owns(thread)) return value;
  pending.end();
  const bool is_of_interest = result_of(info, value) != kSuccess || info.action != Action::none;
  return is_of_interest ? cudatrace_finish_query(&registers, function, value) : value;
}

// A constructor can call through a weak reference before the shim has made it null. It then gets an error code.
bool satisfies_weak_import(const Wrapper& wrapper) {
  return static_cast<bool>(first_loaded([&](const LoadedElf& object) {
    bool found = false;
    object.for_each_import([&](const LoadedElf::Import& import) {
      found = found || (import.is_weak && *import.slot == exported_stub(wrapper));
    });
    return found;
  }));
}

// The first call of a function on a thread, and any call that is not recorded. Null for those.
[[gnu::noinline]] Thread* admit(uint32_t stub, const Registers& registers, Resolution& resolution) {
  const KeepErrno keep;
  const format::Id function = kWrappers[stub / 2].function;
  // A library's first call is its constructor's registration, which may be meant for its own copy of the runtime.
  if (kFunctions[function].action == Action::register_image && stub % 2 == 0) {
    notice_loads();
    const LoadedElf caller = loaded_at(registers.return_address);
    if (const uint64_t rebound = rebound_import(caller, name_of(kFunctions[function]))) {
      resolution.target = rebound;
      return nullptr;
    }
  }
  if (resolution.target == 0) resolution = resolve(stub);
  if (resolution.target == 0 && stub % 2 == 0 && !satisfies_weak_import(kWrappers[stub / 2])) {
    const Wrapper& wrapper = kWrappers[stub / 2];
    require_definition(loaded_at(registers.return_address), name_of(wrapper), version_of(wrapper));
  }
  if (!resolution.is_cuda) return nullptr;
  const Visit visit((kFunctions[function].flags & kLazy) != 0 ? Visit::kIfOpen : Visit::kOpening);
  Thread* thread = visit.thread();
  if (thread == nullptr) return nullptr;
  record_inherited_init();
  if (find_earlier_init()) listen_to_driver_log();
  describe_function(function);
  if (kFunctions[function].api == format::Api::driver) attach_driver(resolution.target);
  return thread;
}

}  // namespace

[[gnu::noinline]] uint64_t make_logged_call(Thread& thread, format::Id function, const Registers& registers,
                                            uint64_t target) {
  Call call(thread, function, registers);
  call.target = target;
  {
    const Busy busy;
    call.begin();
  }
  const format::PendingCall shown{call.record.start, function, call.record.stack};
  Pending pending(thread, shown, registers);
  {
    const Busy busy;
    pending.show_arguments();
    prepare_wrapped_call(call);
  }
  const uint64_t value = cudatrace_invoke(target, &registers, call.info.stack_words);
  if (!still_owns(thread)) return value;
  pending.end();
  {
    const Busy busy;
    finish_wrapped_call(call, value);
  }
  if (call.waits) {
    Pending waiting(thread, shown, registers);
    wait_for_launch(call);
    waiting.end();
  }
  return value;
}

extern "C" Outcome cudatrace_dispatch(const Registers* registers, uint32_t stub) {
  const format::Id function = kWrappers[stub / 2].function;
  uint64_t target = targets[stub].load(std::memory_order_acquire);
  Thread* thread = this_thread.thread;
  if (target == 0 || thread == nullptr || this_thread.busy || thread->counts[function] == 0 ||
      kFunctions[function].action == Action::register_image) [[unlikely]] {
    arch::order_loads();  // The caller's load of a pointer that `attach` replaced with this stub comes first.
    Resolution resolution{targets[stub].load(std::memory_order_acquire), true};
    thread = admit(stub, *registers, resolution);
    if (thread == nullptr) return {result::kNotFound, resolution.target};
    target = resolution.target;
  }
  ++thread->counts[function];
  if ((kFunctions[function].flags & kQuery) != 0) return {query(*thread, function, *registers, target)};
  return {make_logged_call(*thread, function, *registers, target)};
}

}  // namespace cudatrace::shim
