// The aarch64 processor and its AAPCS64 ABI, as the rest of the shim sees them. x86_64/machine.h explains each name.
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

struct Registers {
  std::array<uint64_t, 8> integers;
  std::array<uint64_t, 8> floats;
  uint64_t result_address;  // x8
  uint64_t padding;
  uint64_t frame_pointer;
  uint64_t return_address;

  [[nodiscard]] uint64_t argument(size_t index) const { return integers[index]; }
  void set_argument(size_t index, uint64_t value) { integers[index] = value; }
  [[nodiscard]] const char* word(size_t index) const { return reinterpret_cast<const char*>(this) + 8 * index; }
};
static_assert(sizeof(Registers) == 160, "entry.S and aapcs64.py rely on this size");

struct Outcome {
  uint64_t value;
  uint64_t jump_to;
};

extern "C" [[gnu::visibility("hidden")]] uint64_t cudatrace_invoke(uint64_t function, const Registers* registers,
                                                                   uint64_t stack_words);
extern "C" [[gnu::visibility("hidden")]] void cudatrace_stubs();
extern "C" [[gnu::visibility("hidden")]] void cudatrace_call_on_stack(const void* argument,
                                                                      void (*function)(const void*), char* top);
extern "C" [[gnu::visibility("hidden")]] void cudatrace_call_with_registers(const void* argument,
                                                                            void (*function)(const void*,
                                                                                             const Registers&));

namespace arch {

inline constexpr uint64_t kStubSize = 16;
inline constexpr uint64_t kEndOfAddresses = uint64_t{1} << 48;
inline constexpr uint16_t kElfMachine = EM_AARCH64;
inline constexpr const char* kLoaderName = "/ld-linux-aarch64.so.1";
inline constexpr const char* kDebianLibraries = "/lib/aarch64-linux-gnu";
inline constexpr const char* kFirstGlibcVersion = "GLIBC_2.17";
inline constexpr const char* kNewSpawnVersion = kFirstGlibcVersion;

inline constexpr int kFramePointer = 29;
inline constexpr int kLinkRegister = 30;

constexpr bool binds_symbol(uint32_t type) {
  return type == R_AARCH64_JUMP_SLOT || type == R_AARCH64_GLOB_DAT || type == R_AARCH64_ABS64;
}

template <size_t... StackWord>
uint64_t invoke(uint64_t function, const Registers& registers, std::index_sequence<StackWord...> /*stack words*/) {
  using Word = uint64_t;
  const auto& word = registers.integers;
  [[maybe_unused]] const auto* stack = reinterpret_cast<const Word*>(&registers + 1);
  return reinterpret_cast<Word (*)(Word, Word, Word, Word, Word, Word, Word, Word, decltype(Word{StackWord})...)>(
      function)(word[0], word[1], word[2], word[3], word[4], word[5], word[6], word[7], stack[StackWord]...);
}

// A compiler may put its frame record anywhere in the frame, so entry.S makes one that lies right under the caller's
// stack. The first frame is then the shim's own.
template <class Work>
void with_own_registers(Work work) {
  cudatrace_call_with_registers(
      &work, [](const void* it, const Registers& registers) { (*static_cast<const Work*>(it))(registers); });
}

// The instruction is xpaclri, which knows how many bits the kernel leaves for a signature. A processor that cannot sign
// takes it for a hint, and does nothing.
inline uint64_t without_signature(uint64_t word) {
  register uint64_t link asm("x30") = word;
  asm("hint 7" : "+r"(link));
  return link;
}

inline constexpr bool kLoadsStayInOrder = false;
inline void order_stores() { asm volatile("dmb ishst" ::: "memory"); }
inline void order_loads() { asm volatile("dmb ishld" ::: "memory"); }

inline const void* frame_pointer_in(const ucontext_t& context) { return &context.uc_mcontext.regs[kFramePointer]; }

// The caller has saved its own link register, since it made a call.
inline void start_in_caller(ucontext_t& context, const Registers& registers) {
  context.uc_mcontext.pc = registers.return_address;
  context.uc_mcontext.sp = reinterpret_cast<uint64_t>(&registers + 1);
  context.uc_mcontext.regs[kFramePointer] = registers.frame_pointer;
  context.uc_mcontext.regs[kLinkRegister] = 0;
}

// A compiler's trap is a breakpoint instruction here, and not an illegal one.
inline constexpr std::array kCrashSignals = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGTRAP};
inline constexpr uint64_t kRedZone = 0;
inline constexpr uint64_t kLongestPush = 1024;  // by stp, which stores before it moves the stack pointer
inline constexpr unsigned kRestorerFlag = 0;    // A handler returns through the vDSO, so glibc adds no flag.

inline uint64_t instruction_pointer(const ucontext_t& context) { return context.uc_mcontext.pc; }
inline uint64_t stack_pointer(const ucontext_t& context) { return context.uc_mcontext.sp; }

inline void start_at_interruption(ucontext_t& context, const ucontext_t& interrupted) {
  for (const int index : {kFramePointer, kLinkRegister})
    context.uc_mcontext.regs[index] = interrupted.uc_mcontext.regs[index];
  context.uc_mcontext.sp = interrupted.uc_mcontext.sp;
  context.uc_mcontext.pc = interrupted.uc_mcontext.pc + 1;
}

template <class Read>
bool return_to_caller(ucontext_t& context, Read /*read*/) {
  context.uc_mcontext.pc = without_signature(std::exchange(context.uc_mcontext.regs[kLinkRegister], 0));
  return context.uc_mcontext.pc != 0;
}

// The kernel's frame for a signal is the siginfo and then the context, which is as long as glibc's.
inline ucontext_t* context_from_kernel(const Registers& registers) {
  const uint64_t context = registers.argument(2);
  const bool follows_info = context == reinterpret_cast<uint64_t>(&registers + 1) + sizeof(siginfo_t);
  return follows_info ? reinterpret_cast<ucontext_t*>(context) : nullptr;
}
inline constexpr size_t kKernelContextSize = sizeof(ucontext_t);
inline siginfo_t& info_beside(const ucontext_t& context) {
  return *reinterpret_cast<siginfo_t*>(reinterpret_cast<uint64_t>(&context) - sizeof(siginfo_t));
}

template <class Read>
const ucontext_t* signal_frame_at(uint64_t code, uint64_t stack, Read read) {
  constexpr uint64_t kSigreturn = 0xd4000001d2801168;  // mov x8, #SYS_rt_sigreturn; svc #0
  uint64_t word = 0;
  if (!read(code, word) || word != kSigreturn) return nullptr;
  return reinterpret_cast<const ucontext_t*>(stack + sizeof(siginfo_t));
}

// The kernel never reads this word, and clears it in every new frame.
inline void stamp(ucontext_t& context, uint64_t time) { context.uc_flags = time; }
inline uint64_t stamp_of(const ucontext_t& context) { return context.uc_flags; }

// After the registers come records that each start with a magic number and a size. One has the exception's syndrome.
inline std::optional<bool> fault_was_write(const ucontext_t& context) {
  struct Record {
    uint32_t magic;
    uint32_t size;
    uint64_t syndrome;
  };
  constexpr uint32_t kSyndromeMagic = 0x45535201;
  constexpr uint64_t kDataAbort = 0x24;
  constexpr uint64_t kWriteBit = 1 << 6;
  constexpr uint64_t kCacheMaintenanceBit = 1 << 8;
  const auto& records = context.uc_mcontext.__reserved;
  for (size_t at = 0; at + sizeof(Record) <= sizeof records;) {
    const auto& record = *reinterpret_cast<const Record*>(records + at);
    if (record.size < sizeof(Record)) break;
    at += record.size;
    if (record.magic != kSyndromeMagic) continue;
    if ((record.syndrome >> 26 & 0x3f) != kDataAbort || (record.syndrome & kCacheMaintenanceBit) != 0) break;
    return (record.syndrome & kWriteBit) != 0;
  }
  return std::nullopt;
}

template <uint64_t Request, int64_t Argument = 0>
uint64_t ask_valgrind() {
  static constexpr std::array<uint64_t, 6> kWords = {Request, static_cast<uint64_t>(Argument)};
  register uint64_t answer asm("x3") = 0;
  register const uint64_t* words asm("x4") = kWords.data();
  asm volatile("ror x12, x12, #3; ror x12, x12, #13; ror x12, x12, #51; ror x12, x12, #61; orr x10, x10, x10"
               : "+r"(answer)
               : "r"(words), "m"(kWords)
               : "cc");
  return answer;
}

// It takes at least 16 bytes. The last piece may overlap the one before it.
inline void copy_long(void* to, const void* from, size_t size) {
  constexpr size_t kPiece = 16;
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  for (size_t at = 0; at + kPiece < size; at += kPiece) {
    __builtin_memcpy(out + at, in + at, kPiece);
    asm("" : "+r"(at));  // The compiler must not see a loop that memcpy could replace.
  }
  __builtin_memcpy(out + size - kPiece, in + size - kPiece, kPiece);
}

}  // namespace arch
}  // namespace cudatrace::shim
