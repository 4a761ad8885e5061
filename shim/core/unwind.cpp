#include "shim/core/unwind.h"

#include <utility>

#include "shim/base/elf.h"
#include "shim/core/arch/cursor.h"
#include "shim/core/binaries.h"

namespace cudatrace::shim {
namespace {

constexpr uint64_t kDeepestStack = 64 * MiB;
constexpr uint64_t kUnwinderStack = 16 * KiB;

constinit std::atomic<bool> unwinder_is_tried = false;
constinit std::atomic<bool> unwinder_is_ready = false;
constinit uint32_t flushed_generation = 0;
constinit bool has_stale_cache = false;

struct Walk {
  const Registers& registers;
  StackWindow& window;
  Unwound& out;
  ucontext_t context{};

  void note_word(uint64_t where, uint64_t value) {
    const uint64_t base = address(&registers);
    const auto offset = static_cast<uint32_t>(where - base);
    const auto seen = std::span(out.words).first(out.word_count);
    if (std::ranges::find(seen, offset, &StackWord::offset) != seen.end()) return;
    if (seen.size() == out.words.size()) {
      out.repeatable = false;
      return;
    }
    const bool relative = value - base < kDeepestStack && !loaded_at(value);
    out.words[out.word_count++] = {offset, relative ? -1 : 0, relative ? value - base : value};
  }

  bool read(uint64_t where, uint64_t& value) {
    if (where - address(&context) < sizeof context) {
      value = arch::without_signature(*pointer<const uint64_t>(where));
      if (where == address(arch::frame_pointer_in(context))) note_word(address(&registers.frame_pointer), value);
      return true;
    }
    // Code, read to recognise a frame, is the same next time. Another stack, behind a signal frame, may not be.
    if (!window.covers(address(&registers), where) && loaded_at(where)) return read_safely(where, value);
    if (!window.reaches(address(&registers), where)) {
      const bool readable = read_safely(where, value);
      out.repeatable = out.repeatable && !readable;
      return readable;
    }
    value = arch::without_signature(*pointer<const uint64_t>(where));
    note_word(where, value);
    return true;
  }
};

constinit thread_local Walk* current_walk = nullptr;

bool read_word(uint64_t where, uint64_t& value) {
  return current_walk != nullptr ? current_walk->read(where, value) : read_safely(where, value);
}

void flush_stale_cache() {
  if (!std::exchange(has_stale_cache, false) && flushed_generation == unload_generation()) return;
  flushed_generation = unload_generation();
  forget_unwind_tables();
}

// Visits the return address and the stack pointer of each caller until `visit` returns false. It trusts no address.
template <class Visit>
void for_each_caller(ucontext_t& context, Visit visit) {
  if (!unwinder_is_ready) return;
  const LoaderVisit guard;
  flush_stale_cache();
  Cursor cursor;
  uint64_t code = arch::instruction_pointer(context);
  uint64_t stack = 0;
  if (!cursor.start(context)) return;
  while (loaded_at(code) && cursor.step(code) && cursor.stack_pointer(stack) && code != 0 && visit(code, stack)) {
  }
}

}  // namespace

bool StackWindow::widen(uint64_t anchor, uint64_t where) {
  if (where < anchor || where - anchor > kDeepestStack) return false;
  const uint64_t page = page_of(anchor);
  if (anchor < begin_ && begin_ - page < MiB && is_readable(page, begin_ - page)) begin_ = page;
  if (anchor < begin_ || anchor >= end_) begin_ = end_ = page;
  const uint64_t needed = page_of(where + sizeof(uint64_t) + page_size() - 1);
  if (needed > end_) end_ += readable_length(end_, needed - end_);
  return needed <= end_;
}

void load_unwinder() {
  if (unwinder_is_tried) return;
  unwinder_is_ready = open_unwinder(read_word);
  unwinder_is_tried = true;
}

void reset_unwinder() { has_stale_cache = true; }

void unwind(const Registers& registers, StackWindow& window, Unwound& out, bool (*is_last)(uint64_t)) {
  Walk walk{registers, window, out};
  out.frames.clear();
  out.frames.push(registers.return_address);
  out.words[0] = {offsetof(Registers, return_address), 0, registers.return_address};
  out.word_count = 1;
  out.truncated = true;
  out.repeatable = false;
  if (!is_readable(address(&walk) - kUnwinderStack, kUnwinderStack)) return;
  // The constructors of the program's libraries run before the shim's own.
  if (!unwinder_is_tried && syscall(SYS_gettid) == getpid()) load_unwinder();
  out.repeatable = unwinder_is_tried;
  if (!unwinder_is_ready) return;

  const LoaderVisit guard;
  flush_stale_cache();
  arch::start_in_caller(walk.context, registers);
  current_walk = &walk;
  Cursor cursor;
  uint64_t next = registers.return_address;
  if (cursor.start(walk.context)) {
    while (!out.frames.full() && !is_last(next) && loaded_at(next) && cursor.step(next) && next != 0) {
      out.frames.push(next);
    }
  }
  current_walk = nullptr;
  out.truncated = out.frames.full() || !loaded_at(out.frames.view().back());
}

void unwind_interrupted(const ucontext_t& interrupted, Words<Unwound::kMostFrames>& frames, bool (*is_last)(uint64_t)) {
  ucontext_t context{};
  arch::start_at_interruption(context, interrupted);
  frames.push(arch::instruction_pointer(context));
  const bool reached_no_code =
      address(arch::info_beside(interrupted).si_addr) == arch::instruction_pointer(interrupted) &&
      arch::info_beside(interrupted).si_signo == SIGSEGV;
  if (reached_no_code && arch::return_to_caller(context, read_safely<uint64_t>))
    frames.push(arch::instruction_pointer(context));
  if (is_last(frames.view().back())) return;
  for_each_caller(context, [&](uint64_t code, uint64_t /*stack*/) {
    frames.push(code);
    return !frames.full() && !is_last(code);
  });
}

void for_each_signal_frame(const ucontext_t& from, FunctionRef<const ucontext_t&> visit) {
  ucontext_t context{};
  arch::start_at_interruption(context, from);
  size_t depth = 0;
  for_each_caller(context, [&](uint64_t code, uint64_t stack) {
    const ucontext_t* frame = arch::signal_frame_at(code, stack, read_safely<uint64_t>);
    if (frame != nullptr && is_readable(stack, arch::kKernelContextSize + sizeof(siginfo_t))) visit(*frame);
    return ++depth < Unwound::kMostFrames;
  });
}

}  // namespace cudatrace::shim
