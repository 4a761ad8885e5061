// The part of machine.h that is the same on every processor.
#include "analyzer/attach/machine.h"

#include <csignal>

#include "analyzer/attach/arch/system_calls.h"

namespace cudatrace::machine {
namespace {

// The kernel's other private results for a call that it will repeat.
constexpr long kRepeat = -512;
constexpr long kRepeatAlways = -513;
constexpr long kResume = -516;

// It is followed by the strings.
struct TrampolineInput {
  uint64_t to_block;
  uint64_t dlopen, dlsym, dlerror, errno_location, dlerror_slot;
  uint64_t errno_mask;                   // the bits of errno's address that are added to dlerror_slot
  uint64_t library, function, argument;  // as offsets from the start of this
};

// A blocked fault would end a program that handles its own.
constexpr uint64_t all_signals_but_faults() {
  uint64_t set = ~uint64_t{0};
  for (const int fault : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGTRAP, SIGSYS}) set &= ~(uint64_t{1} << (fault - 1));
  return set;
}

}  // namespace

bool SystemCall::is_interrupted() const {
  return result == kRepeat || result == kRepeatAlways || result == kRepeatUnlessHandled || is_resumed();
}

bool SystemCall::is_resumed() const { return result == kResume; }

Registers registers_to_resume(const Registers& registers) {
  std::optional<SystemCall> call = system_call(registers);
  if (!call || !call->is_interrupted()) return registers;
  if (call->is_resumed()) call->number = SYS_restart_syscall;
  return about_to_call(registers, *call);
}

std::optional<std::string> Trampoline::image(const Registers& from, const RemoteCall& call) const {
  const std::optional<std::string> way = way_back(registers_to_resume(from));
  if (!way) return std::nullopt;
  std::string strings;
  const auto place = [&](const std::string& text) {
    strings += text + '\0';
    return sizeof(TrampolineInput) + strings.size() - text.size() - 1;
  };
  const TrampolineInput input{.to_block = all_signals_but_faults(),
                              .dlopen = call.dlopen,
                              .dlsym = call.dlsym,
                              .dlerror = call.dlerror,
                              .errno_location = call.errno_location,
                              .dlerror_slot = call.dlerror_slot,
                              .errno_mask = call.is_slot_from_errno ? ~uint64_t{0} : 0,
                              .library = place(call.library),
                              .function = place(call.function),
                              .argument = place(call.argument)};
  strings.append(sizeof(uint64_t) - strings.size() % sizeof(uint64_t), '\0');
  return (std::string(code()) + *way).append(reinterpret_cast<const char*>(&input), sizeof input) + strings;
}

}  // namespace cudatrace::machine
