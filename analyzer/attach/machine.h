// All that attaching knows about the processor. arch/ implements it.
#pragma once

#include <sys/types.h>

#include <array>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/attach/arch/registers.h"

namespace cudatrace {
class AddressSpace;
class Tracee;
}  // namespace cudatrace

namespace cudatrace::machine {

// `registers` holds those of the thread's last stop, and is brought up to date. Both return whether they succeeded.
bool read_registers(pid_t thread, bool is_at_call, Registers& registers);
bool write_registers(pid_t thread, Registers& registers, const Registers& wanted, bool has_handler_to_run);

// Throws InputError where the kernel hides what is needed to undo a stop.
void check_that_stops_are_harmless();

// Whether the registers of a thread that has just stopped show its system call, and let it be sent anywhere. If not,
// the thread must be interrupted again, and this may have taken it nearer to such a stop.
bool settle(const AddressSpace& space, Tracee& thread, bool was_interrupted);

bool runs_native_code(const Registers& registers);  // rather than that of a 32-bit program
// A thread pointer is what pthread_self() returns. The values of its keys lie less than kThreadBlockSize above it.
uint64_t thread_pointer(const AddressSpace& space, const Registers& registers);
extern const int kThreadBlockSize;
// Whether glibc keeps a thread's control block at this address.
bool is_thread_pointer(const AddressSpace& space, uint64_t address);

struct SystemCall {
  long number = 0;
  std::array<uint64_t, 6> arguments{};
  long result = 0;

  // Whether the thread was asleep in it, and will go back to sleep.
  [[nodiscard]] bool is_interrupted() const;
  // Whether it will do so through restart_syscall, which knows how much of a timeout is left.
  [[nodiscard]] bool is_resumed() const;
};

// With this result the kernel repeats a call, unless a signal handler runs first. Programs never see it.
inline constexpr long kRepeatUnlessHandled = -514;

// The call that a stopped thread is entering or coming out of. One that it is entering has the result -ENOSYS.
std::optional<SystemCall> system_call(const Registers& registers);
Registers with_system_call(Registers registers, const SystemCall& call);
// Takes a thread that is coming out of a call back to the instruction that made it, to make this one.
Registers about_to_call(Registers registers, const SystemCall& call);
// Winds an interrupted call back as the kernel would.
Registers registers_to_resume(const Registers& registers);

// The registers from which a stack is unwound. Those that are not known are absent.
struct FrameRegisters {
  uint64_t instruction_pointer = 0;
  std::map<int, uint64_t> by_dwarf_number;
};
extern const int kDwarfStackPointer;
extern const int kDwarfFramePointer;
FrameRegisters frame_registers(const Registers& registers);
// Those that a call's arguments give away. vfork keeps its return address in one of them.
std::map<int, uint64_t> argument_registers(const SystemCall& call);

// A function that keeps a frame pointer has it point at a record of two words: its caller's, and the return address.
struct Prologue {
  uint64_t function = 0;
  uint64_t frame_size = 0;  // from the stack pointer up to that record, before any alloca or realignment
};
std::optional<Prologue> prologue_of(const AddressSpace& space, uint64_t instruction);

// The function that the instruction before `address` calls: nothing when that is no call, and 0 when it is indirect.
std::optional<uint64_t> callee_before(const AddressSpace& space, uint64_t address);

// A word of the stack as an address, on a processor that signs return addresses.
uint64_t without_signature(uint64_t word);

// The return addresses above a function that keeps its own in a register, which /proc does not show. The stack
// pointer is that of its caller.
std::vector<uint64_t> callers_of_leaf(const AddressSpace& space, uint64_t stack_pointer);

// The work that a borrowed thread does: `dlsym(dlopen(library), function)(argument)`. The function returns null or a
// complaint.
struct RemoteCall {
  std::string library;
  std::string function;
  std::string argument;
  uint64_t dlopen = 0;
  uint64_t dlsym = 0;
  uint64_t dlerror = 0;
  uint64_t errno_location = 0;
  uint64_t dlerror_slot = 0;        // the word that points to the thread's pending dlerror; 0 when there is none
  bool is_slot_from_errno = false;  // that is its distance from errno, and not its address
};

// Code that makes a remote call on a stack of its own, with signals blocked, and then puts the thread back as it was.
// It needs no help from a tracer, so a single change of registers commits a thread to all of it. Its input follows its
// code, so it writes nothing to the thread's stack, which may be full.
class Trampoline {
 public:
  // The system calls by which a tracer can follow it.
  enum class Stage {
    other,
    began,     // it is blocking signals; until then the thread can be put back by its registers alone
    answered,  // complaint() is valid
    ending,    // only the signal mask and the general registers remain to be restored
  };

  static std::string_view code();
  static bool can_borrow(const Registers& registers);

  explicit Trampoline(uint64_t address) : address_(address) {}

  // The code and its input, in whole words. Nothing where the thread's own code is out of reach from this address.
  [[nodiscard]] std::optional<std::string> image(const Registers& from, const RemoteCall& call) const;
  [[nodiscard]] Registers entered_from(Registers registers) const;
  [[nodiscard]] Stage stage(const Registers& registers) const;
  static uint64_t complaint(const Registers& registers);  // the address of the loader's or the function's, or 0
  // Takes a thread that has been stopped after the `ending` call, and leaves only its registers to be restored.
  static void unblock_signals(const AddressSpace& space, const Tracee& thread);

 private:
  [[nodiscard]] std::optional<std::string> way_back(const Registers& to) const;  // what follows the code

  uint64_t address_;
};

}  // namespace cudatrace::machine
