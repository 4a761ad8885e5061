// No thread is stopped on this processor. Its kernel keeps a system call's number and first argument where ptrace does
// not show them among the registers, so a call that a stop cuts short cannot be finished in the way of x86-64.
#include <stdexcept>

#include "analyzer/attach/machine.h"

namespace cudatrace::machine {
namespace {

[[noreturn]] void never_stopped() { throw std::logic_error("a thread was stopped on a processor that allows no stop"); }

}  // namespace

const bool kCanStopThreads = false;

bool runs_native_code(const Registers&) { never_stopped(); }
uint64_t thread_pointer(const Registers&) { never_stopped(); }
FrameRegisters frame_registers(const Registers&) { never_stopped(); }

bool SystemCall::is_interrupted() const { never_stopped(); }
bool SystemCall::is_resumed() const { never_stopped(); }
std::optional<SystemCall> system_call(const Registers&) { never_stopped(); }
Registers with_system_call(Registers, const SystemCall&) { never_stopped(); }
Registers about_to_call(Registers, const SystemCall&) { never_stopped(); }

std::string_view Trampoline::code() { never_stopped(); }
std::string Trampoline::image(const Registers&, const RemoteCall&) { never_stopped(); }
Registers Trampoline::entered_from(Registers) const { never_stopped(); }
Trampoline::Stage Trampoline::stage(const Registers&) const { never_stopped(); }
uint64_t Trampoline::complaint(const Registers&) { never_stopped(); }

}  // namespace cudatrace::machine
