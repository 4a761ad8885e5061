// The x86-64 processor and its System V ABI, as the rest of the shim sees them.
#pragma once

#include <elf.h>
#include <ucontext.h>

#include <array>
#include <csignal>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

namespace cudatrace::shim {

// A hooked call's arguments where entry.S left them. The caller's own stack follows the struct in memory, so a table's
// word number can reach an argument in either place.
struct Registers {
  std::array<uint64_t, 6> integers;
  std::array<uint64_t, 8> floats;
  uint64_t frame_pointer;
  uint64_t return_address;

  [[nodiscard]] uint64_t argument(size_t index) const { return integers[index]; }
  void set_argument(size_t index, uint64_t value) { integers[index] = value; }
  [[nodiscard]] const char* word(size_t index) const { return reinterpret_cast<const char*>(this) + 8 * index; }
};

// What a handler tells entry.S to do.
struct Outcome {
  uint64_t value;
  uint64_t jump_to;  // unless it is 0, entry.S jumps there with the arguments and the return address as they came
};

// Calls `function` with the arguments in `registers`, `stack_words` of which were passed on the stack.
extern "C" [[gnu::visibility("hidden")]] uint64_t cudatrace_invoke(uint64_t function, const Registers* registers,
                                                                   uint64_t stack_words);
// The first of entry.S's stubs, which are arch::kStubSize bytes apart.
extern "C" [[gnu::visibility("hidden")]] void cudatrace_stubs();
// Calls `function(argument)` on the stack that ends at `top`.
extern "C" [[gnu::visibility("hidden")]] void cudatrace_call_on_stack(const void* argument,
                                                                      void (*function)(const void*), char* top);

namespace arch {

inline constexpr uint64_t kStubSize = 16;
inline constexpr uint64_t kEndOfAddresses = uint64_t{1} << 47;
inline constexpr uint16_t kElfMachine = EM_X86_64;
inline constexpr const char* kLoaderName = "/ld-linux-x86-64.so.2";
inline constexpr const char* kDebianLibraries = "/lib/x86_64-linux-gnu";
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.2.5";
inline constexpr const char* kNewSpawnVersion = "GLIBC_2.15";

// Whether a relocation of this type stores a symbol's address in a word.
constexpr bool binds_symbol(uint32_t type) {
  return type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT || type == R_X86_64_64;
}

// An inline form of cudatrace_invoke, for a function that takes no floating-point argument.
template <size_t... StackWord>
uint64_t invoke(uint64_t function, const Registers& registers, std::index_sequence<StackWord...> /*stack words*/) {
  using Word = uint64_t;
  const auto& word = registers.integers;
  [[maybe_unused]] const auto* stack = reinterpret_cast<const Word*>(&registers + 1);
  return reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word, decltype(Word{StackWord})...)>(function)(
      word[0], word[1], word[2], word[3], word[4], word[5], stack[StackWord]...);
}

// Gives `work` a Registers from which the stack of the calling function can be unwound. Only its last two words may be
// read, which lie just as that function's saved frame pointer and return address do.
template <class Work>
[[gnu::always_inline]] inline void with_own_registers(Work work) {
  work(*reinterpret_cast<const Registers*>(static_cast<char*>(__builtin_frame_address(0)) -
                                           offsetof(Registers, frame_pointer)));
  asm volatile("" ::: "memory");  // A tail call would take the frame away.
}

// A word of the stack as an address, on a processor that signs return addresses.
constexpr uint64_t without_signature(uint64_t word) { return word; }

// Other threads see the stores before order_stores() ahead of those after it, and order_loads() does the same for this
// thread's loads. No atomic store keeps later plain stores behind it, except on a processor like this one.
inline constexpr bool kLoadsStayInOrder = true;
inline void order_stores() {}
inline void order_loads() {}

inline const void* frame_pointer_in(const ucontext_t& context) { return &context.uc_mcontext.gregs[REG_RBP]; }

// Makes an unwinder start in the hook's caller. No ordinary frame needs the other registers.
inline void start_in_caller(ucontext_t& context, const Registers& registers) {
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(registers.return_address);
  context.uc_mcontext.gregs[REG_RSP] = reinterpret_cast<greg_t>(&registers + 1);
  context.uc_mcontext.gregs[REG_RBP] = static_cast<greg_t>(registers.frame_pointer);
}

inline constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT};
inline constexpr uint64_t kRedZone = 128;
inline constexpr uint64_t kLongestPush = 8;  // how far below the stack pointer one instruction that moves it may store
inline constexpr unsigned kRestorerFlag = 0x04000000;  // SA_RESTORER, which glibc adds to every action that it sets

inline uint64_t instruction_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RIP]; }
inline uint64_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.gregs[REG_RSP]; }

// Makes an unwinder start at an interrupted instruction. It takes its first address for a return address, and so looks
// up the byte before.
inline void start_at_interruption(ucontext_t& context, const ucontext_t& interrupted) {
  for (int index = 0; index < NGREG; ++index) context.uc_mcontext.gregs[index] = interrupted.uc_mcontext.gregs[index];
  ++context.uc_mcontext.gregs[REG_RIP];
}

// Undoes a call that reached no code. `read(address, word)` says whether the word could be read.
template <class Read>
bool return_to_caller(ucontext_t& context, Read read) {
  uint64_t caller = 0;
  if (!read(stack_pointer(context), caller)) return false;
  context.uc_mcontext.gregs[REG_RIP] = static_cast<greg_t>(caller);
  context.uc_mcontext.gregs[REG_RSP] += sizeof caller;
  return true;
}

// The kernel's frame for a signal is the handler's return address, a context that is shorter than glibc's, and the
// siginfo. Null unless the handler with these arguments was entered on such a frame.
inline ucontext_t* context_from_kernel(const Registers& registers) {
  const uint64_t context = registers.argument(2);
  return context == reinterpret_cast<uint64_t>(&registers + 1) ? reinterpret_cast<ucontext_t*>(context) : nullptr;
}
inline constexpr size_t kKernelContextSize = offsetof(ucontext_t, uc_sigmask) + sizeof(uint64_t);
inline siginfo_t& info_beside(const ucontext_t& context) {
  return *reinterpret_cast<siginfo_t*>(reinterpret_cast<uint64_t>(&context) + kKernelContextSize);
}

// The context of the signal whose handler returns to `code` with that stack pointer. Null for an ordinary frame.
template <class Read>
const ucontext_t* signal_frame_at(uint64_t code, uint64_t stack, Read read) {
  constexpr uint64_t kStartOfSigreturn = 0x0f0000000fc0c748;  // mov $SYS_rt_sigreturn, %rax; syscall
  uint64_t word = 0;
  return read(code, word) && word == kStartOfSigreturn ? reinterpret_cast<const ucontext_t*>(stack) : nullptr;
}

// Marks the frame of a signal with a time. The kernel never reads these two words, and writes the first in every new
// frame, so that no mark outlives its signal.
inline constexpr greg_t kStampMark = 0x6372617368656421;
inline void stamp(ucontext_t& context, uint64_t time) {
  context.uc_mcontext.gregs[REG_OLDMASK] = kStampMark;
  context.uc_mcontext.__reserved1[0] = time;
}
inline uint64_t stamp_of(const ucontext_t& context) {
  return context.uc_mcontext.gregs[REG_OLDMASK] == kStampMark ? context.uc_mcontext.__reserved1[0] : 0;
}

// Nothing unless the context has the error code of a page fault.
inline std::optional<bool> fault_was_write(const ucontext_t& context) {
  constexpr greg_t kPageFault = 14;
  constexpr greg_t kWriteBit = 2;
  if (context.uc_mcontext.gregs[REG_TRAPNO] != kPageFault) return std::nullopt;
  return (context.uc_mcontext.gregs[REG_ERR] & kWriteBit) != 0;
}

// Valgrind recognises this sequence of instructions, which changes nothing on a real processor and then answers 0.
template <uint64_t Request, int64_t Argument = 0>
uint64_t ask_valgrind() {
  static constexpr std::array<uint64_t, 6> kWords = {Request, static_cast<uint64_t>(Argument)};
  uint64_t answer = 0;
  asm volatile("rolq $3, %%rdi; rolq $13, %%rdi; rolq $61, %%rdi; rolq $51, %%rdi; xchgq %%rbx, %%rbx"
               : "+d"(answer)
               : "a"(kWords.data()), "m"(kWords)
               : "cc");
  return answer;
}

inline void copy_long(void* to, const void* from, size_t size) {
  asm volatile("rep movsb" : "+D"(to), "+S"(from), "+c"(size) : : "memory");
}

}  // namespace arch
}  // namespace cudatrace::shim
