#include "shim/core/signal_actions.h"

#include "shim/base/elf.h"
#include "shim/base/last_work.h"
#include "shim/base/libc.h"
#include "shim/base/memory.h"
#include "shim/base/proc.h"
#include "shim/base/signal_stack.h"
#include "shim/base/valgrind.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {

// The first of entry.S's stubs for signals.
extern "C" [[gnu::visibility("hidden")]] void cudatrace_signal_stubs();

namespace {

// A stand-in is one word, so that it can be published without a lock: the handler, and above it a bit for each of
// these.
constexpr std::array<unsigned, 4> kPackedFlags = {SA_SIGINFO, SA_ONSTACK, arch::kRestorerFlag, SA_RESETHAND};
constexpr int kHandlerBits = 58;
constexpr uint64_t kStubIsTaken = uint64_t{1} << 63;

// These outlive a fork, as the actions do.
constinit std::array<std::atomic<uint64_t>, CUDATRACE_SIGNAL_STUBS> stand_ins{};
constinit std::atomic<bool> signals_are_watched = false;

constinit NextFunction<int(int, const struct sigaction*, struct sigaction*)> next_sigaction("sigaction");

bool is_watched(int signal) { return signals_are_watched && std::ranges::count(arch::kCrashSignals, signal) != 0; }

uint64_t stub_number(sighandler_t handler) {
  return (address(handler) - address(&cudatrace_signal_stubs)) / arch::kStubSize;
}

bool is_signal_stub(sighandler_t handler) { return stub_number(handler) < stand_ins.size(); }

// Null once every stub is taken.
sighandler_t stub_for(uint64_t handler, unsigned flags) {
  uint64_t word = handler | kStubIsTaken;
  for (size_t bit = 0; bit < kPackedFlags.size(); ++bit) {
    if ((flags & kPackedFlags[bit]) != 0) word |= uint64_t{1} << (kHandlerBits + bit);
  }
  for (size_t stub = 0; stub < stand_ins.size(); ++stub) {
    if (uint64_t held = 0; stand_ins[stub].compare_exchange_strong(held, word) || held == word) {
      return pointer<void(int)>(address(&cudatrace_signal_stubs) + stub * arch::kStubSize);
    }
  }
  return nullptr;
}

// `unwanted` are the flags that libc will add, and that the program would not have seen. False if nothing was changed.
bool put_stub_into(struct sigaction& action, int signal, unsigned unwanted = 0) {
  const uint64_t handler = address(action.sa_handler);
  if (action.sa_handler == SIG_IGN || is_signal_stub(action.sa_handler) || handler >> kHandlerBits != 0) return false;
  // Only an overflow needs the alternate stack, on which any other signal could turn into SIGSEGV if that is too small.
  const bool needs_stack = action.sa_handler == SIG_DFL && signal == SIGSEGV;
  const auto flags = static_cast<unsigned>(action.sa_flags);
  const unsigned added = (SA_SIGINFO | (needs_stack ? SA_ONSTACK : 0U) | unwanted) & ~flags;
  const sighandler_t stub = stub_for(handler, added | (flags & SA_RESETHAND));
  if (stub == nullptr) return false;
  action.sa_handler = stub;
  action.sa_flags = static_cast<int>(flags | added);
  return true;
}

void take_stub_out_of(struct sigaction& action) {
  if (!is_signal_stub(action.sa_handler)) return;
  const StandIn stand_in = stand_in_of(stub_number(action.sa_handler));
  action.sa_handler = pointer<void(int)>(stand_in.handler);
  action.sa_flags &= static_cast<int>(~stand_in.added_flags);
  if ((stand_in.added_flags & arch::kRestorerFlag) != 0) action.sa_restorer = nullptr;
}

// If another thread has set an action since `current` was read, that one is put back.
void watch_action(int signal, struct sigaction& current) {
  const sighandler_t expected = current.sa_handler;
  struct sigaction replaced {};
  if (!put_stub_into(current, signal, arch::kRestorerFlag) || real_sigaction(signal, &current, &replaced) != 0) return;
  if (replaced.sa_handler != expected) real_sigaction(signal, &replaced, nullptr);
}

bool is_part_of_glibc(const LoadedElf& object) {
  return starts_with(object.soname(), "libc.so") || starts_with(object.soname(), "libpthread.so");
}

// A sanitizer and the JVM's libjsig keep their own account of the handlers, and define this name to do so.
bool wraps_sigaction(const LoadedElf& object) {
  return object.find("sigaction").address != 0 && !is_part_of_glibc(object);
}

// A look-up takes the loader's lock, which a signal handler must not.
[[gnu::constructor]] void find_sigaction() {
  const KeepErrno keep;
  next_sigaction.get();
}

}  // namespace

StandIn stand_in_of(uint32_t stub) {
  const uint64_t word = stand_ins[stub];
  unsigned flags = 0;
  for (size_t bit = 0; bit < kPackedFlags.size(); ++bit) {
    if ((word >> (kHandlerBits + bit) & 1) != 0) flags |= kPackedFlags[bit];
  }
  return {word & ((uint64_t{1} << kHandlerBits) - 1), flags & ~SA_RESETHAND, (flags & SA_RESETHAND) != 0};
}

// After `attach` the program may hold pointers to libc's sigaction, through which it would see the stubs.
bool may_watch_signals() { return !settings().disables(format::Hook::signals) && settings().attach_time == 0; }

// A debugger would stop twice for one crash, and Valgrind would name the wrong place.
void start_watching_signals() {
  if (!may_watch_signals() || is_under_valgrind() || is_being_debugged() || first_loaded(wraps_sigaction)) return;
  reserve_stack_for_last_work();
  signals_are_watched = true;
  for (const int signal : arch::kCrashSignals) watch_signal(signal);
}

bool watches_signals() { return signals_are_watched; }

uint64_t signal_hook_named(const char* name) {
  constexpr std::array kNames = {"sigaction",   "__sigaction",   "signal", "bsd_signal", "ssignal",
                                 "sysv_signal", "__sysv_signal", "sigset", "sigaltstack"};
  if (std::ranges::none_of(kNames, [&](const char* hook) { return equal(hook, name); })) return 0;
  // A hook leads to the next definition, which must be glibc's too.
  return may_watch_signals() && !first_loaded(wraps_sigaction) ? loaded_at(address(&stand_ins)).find(name).address : 0;
}

int real_sigaction(int signal, const struct sigaction* action, struct sigaction* old) {
  return next_sigaction.get()(signal, action, old);
}

int programs_sigaction(int signal, const struct sigaction* action, struct sigaction* old) {
  struct sigaction with_stub;
  if (action != nullptr && is_watched(signal)) {
    copy_bytes(&with_stub, action, sizeof with_stub);
    if (put_stub_into(with_stub, signal)) action = &with_stub;
  }
  const int result = real_sigaction(signal, action, old);
  if (result == 0 && old != nullptr) take_stub_out_of(*old);
  return result;
}

void watch_signal(int signal) {
  if (!is_watched(signal)) return;
  const KeepErrno keep;
  struct sigaction current {};
  if (real_sigaction(signal, nullptr, &current) == 0) watch_action(signal, current);
}

sighandler_t programs_handler(sighandler_t handler) {
  return is_signal_stub(handler) ? pointer<void(int)>(stand_in_of(stub_number(handler)).handler) : handler;
}

bool default_stub_lacks_room(int signal) {
  struct sigaction current;
  return is_watched(signal) && lacks_room_for_signal() && real_sigaction(signal, nullptr, &current) == 0 &&
         current.sa_handler != SIG_DFL && programs_handler(current.sa_handler) == SIG_DFL;
}

void restore_default_action(int signal) {
  static constexpr struct sigaction kDefault {};
  real_sigaction(signal, &kDefault, nullptr);
}

void watch_after_one_shot(int signal, const StandIn& spent) {
  const KeepErrno keep;
  struct sigaction current {};
  if (real_sigaction(signal, nullptr, &current) != 0 || current.sa_handler != SIG_DFL) return;
  current.sa_flags &= static_cast<int>(~spent.added_flags);
  watch_action(signal, current);
}

}  // namespace cudatrace::shim
