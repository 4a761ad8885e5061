// A launch in the steady state: from a stack that has been seen, of a kernel that has run, and successful. The code is
// made for each launch function from its row of the table, and writes the record that the general path would. It takes
// no lock and makes no system call, but for what the driver does to place a progress mark. Anything else about a
// launch sends it to the general path.

#include <utility>

#include "shim/core/driver.h"
#include "shim/core/stack.h"
#include "shim/sources/dispatch.h"
#include "shim/track/kernels.h"
#include "shim/track/launches.h"
#include "shim/track/marks.h"
#include "shim/track/streams.h"
#include "shim/track/tickets.h"

namespace cudatrace::shim {
namespace {

// Cold, so that the compiler lays the steady state out in a straight line. The driver's launch is long enough to
// empty the processor's nearest branch buffers and instruction caches, and then each jump that is taken stalls it.
[[gnu::cold, gnu::noinline]] Outcome general_launch(const Registers& registers, uint32_t stub) {
  return cudatrace_dispatch(&registers, stub);
}

template <format::Id Function>
class QuickLaunch {
 public:
  static Outcome run(const Registers& registers, uint32_t stub) {
    const uint64_t target = targets[stub].load(std::memory_order_acquire);
    Thread* thread = this_thread.thread;
    if (target == 0 || thread == nullptr || this_thread.busy || thread->counts[Function] == 0 ||
        (kIsDriver ? thread->avoids_quick_path : thread->syncs_launches) ||
        (!kIsDriver && thread->record->outer.function != 0)) {
      return general_launch(registers, stub);
    }
    format::Id stack = kIsDriver ? thread->outer_stack(registers) : 0;
    if (stack == 0) [[likely]]
      stack = cached_stack(*thread, registers);
    if (stack == 0) return general_launch(registers, stub);

    const uint64_t context = kIsDriver ? context_of_launch() : 0;
    if (kIsDriver && !(thread->takes_tickets && prepare_ticket(*thread, context)) && thread->marks_launches)
        [[unlikely]]
      prepare_mark();
    format::PendingCall& slot = kIsDriver ? thread->record->driver : thread->record->outer;
    const format::PendingCall before = kIsDriver ? slot : format::PendingCall{};
    const format::PendingCall pending{thread->rough_stamp(), Function, stack};
    ++thread->counts[Function];
    slot.start = pending.start;  // not as a whole, which would wait for the stores that made it
    slot.function = Function;
    slot.stack = stack;
    if (!kIsDriver) thread->outer = {&registers, registers.return_address};
    const uint64_t value = arch::invoke(target, registers, std::make_index_sequence<kInfo.stack_words>());
    if (this_thread.thread != thread) [[unlikely]]
      return {value};
    slot = before;
    if (!kIsDriver) thread->outer.registers = nullptr;
    if (static_cast<int32_t>(value) != kSuccess || !write(*thread, registers, pending, context))
      finish(*thread, registers, pending, value);
    return {value};
  }

 private:
  static constexpr const FunctionInfo& kInfo = kFunctions[Function];
  static constexpr bool kIsDriver = kInfo.api == format::Api::driver;

  template <size_t Index>
  static uint64_t column(const Registers& registers) {
    constexpr Column kColumn = kColumns[kInfo.first_column + Index];
    static_assert(kColumn.source != Source::copy);
    const char* word = registers.word(kColumn.word);
    if constexpr (kColumn.source == Source::field) word = *reinterpret_cast<const char* const*>(word);
    return load_column(word + kColumn.offset, kColumn);
  }

  template <Role Which>
  static uint64_t role(const Registers& registers) {
    constexpr size_t kIndex = kInfo.roles[static_cast<size_t>(Which)];
    if constexpr (kIndex != kNoColumn) return column<kIndex>(registers);
    return 0;
  }

  static uint64_t stream(const Registers& registers) {
    constexpr uint64_t kPerThreadHandle = 2;
    const uint64_t handle = role<Role::stream>(registers);
    return handle == 0 && (kInfo.flags & kPerThreadStream) != 0 ? kPerThreadHandle : handle;
  }

  template <size_t... Index>
  static void write_columns(uint64_t* out, const Registers& registers, std::index_sequence<Index...> /*columns*/) {
    ((out[Index] = column<Index>(registers)), ...);
  }

  static void write_arguments(char* out, const ParameterLayout& layout, const char* const* sources) {
    for (size_t at = 0, i = 0; i < layout.count; ++i) {
      const auto [offset, size] = layout.parameters[i];
      while (at < offset) [[unlikely]] out[at++] = 0;
      if (size == 8) [[likely]] {
        __builtin_memcpy(out + offset, sources[i], 8);
      } else if (size == 4) [[likely]] {
        __builtin_memcpy(out + offset, sources[i], 4);
      } else {
        copy_bytes(out + offset, sources[i], size);
      }
      at += size;
    }
  }

  static void write_attributes(uint64_t* out, uint64_t first, uint64_t count) {
    for (uint64_t i = 0; i < count; ++i) {
      const auto& attribute = *pointer<const LaunchAttribute>(first + i * LaunchAttribute::kStride);
      *out++ = attribute.id;
      *out++ = attribute.value[0];
      *out++ = attribute.value[1];
    }
  }

  // A store to a line that is not cached would hold up the driver's next locked instruction. So each record fetches as
  // much of the ring as it may take itself, and far enough ahead that this has arrived by the time that it is needed.
  static void prefetch_ring(const char* out) {
    constexpr size_t kLine = 64;
    constexpr size_t kDistance = KiB;
    constexpr size_t kSize = 2 * kLine + kInfo.column_count * sizeof(uint64_t) + (kIsDriver ? kMostArgumentBytes : 0);
#pragma GCC unroll 16
    for (size_t line = 0; line < kSize / kLine; ++line) __builtin_prefetch(out + kDistance + line * kLine, 1);
  }

  static bool write(Thread& thread, const Registers& registers, const format::PendingCall& pending, uint64_t context) {
    const Kernel* kernel = kIsDriver ? familiar_kernel(role<Role::kernel>(registers)) : nullptr;
    if (kIsDriver && (kernel == nullptr || role<Role::extra>(registers) != 0 || is_any_capture_open())) return false;
    // The layout is stored with release, and read only through this pointer, which orders the loads on any processor.
    const ParameterLayout* layout = kIsDriver ? kernel->layout.load(std::memory_order_relaxed) : nullptr;
    format::Mark mark;
    const auto fill = [&](Items& items) {
      char* words = items.reserve(ItemType::words, kInfo.column_count * sizeof(uint64_t));
      write_columns(reinterpret_cast<uint64_t*>(words), registers, std::make_index_sequence<kInfo.column_count>());
      if (kIsDriver && layout->size != 0 && role<Role::arguments>(registers) != 0) [[likely]] {
        write_arguments(items.reserve(ItemType::kernel_arguments, layout->size), *layout,
                        pointer<const char* const>(role<Role::arguments>(registers)));
      }
      if (const uint64_t count = std::min<uint64_t>(role<Role::count>(registers), kMostOptions)) {
        char* out = items.reserve(ItemType::launch_attributes, 3 * sizeof(uint64_t) * count);
        write_attributes(reinterpret_cast<uint64_t*>(out), role<Role::values>(registers), count);
      }
      add_mark(items, mark);
    };
    set_busy(true);
    format::BlockHeader* segment = thread.ring.segment_with_room(kLargestLaunchRecord);
    if (segment != nullptr) {
      char* out = free_space(*segment);
      // The record is made where it will stay. A copy would wait for the narrower stores that made the original.
      auto& record = *new (out + sizeof(format::RecordHeader)) format::Call{
          .start = pending.start, .thread = thread.id, .function = Function, .stack = pending.stack};
      if constexpr (kIsDriver) {
        record.context = context;
        record.outer = thread.record->outer.function;
        record.kernel = kernel->id;
        record.image = kernel->image;
        record.flags = layout->is_known ? 0U : format::Call::kNoArguments;
        if (thread.marks_launches) mark = mark_launch(thread, record, stream(registers));
        if (thread.awaits_ticket) [[likely]]
          record.ticket = take_ticket(thread, pending.start, stream(registers), true);
      }
      publish(*segment, lay_out_around<format::Call>(out, kLargestLaunchRecord, fill));
      prefetch_ring(out);
      thread.successes[Function] = pending.start;
    }
    set_busy(false);
    return segment != nullptr;
  }

  [[gnu::cold, gnu::noinline]] static void finish(Thread& thread, const Registers& registers,
                                                  const format::PendingCall& pending, uint64_t value) {
    const Busy busy;
    Call call(thread, Function, registers);
    call.is_logged = true;
    call.record.start = pending.start;
    call.record.stack = pending.stack;
    finish_wrapped_call(call, value);
    flush(pending.start, kSecond);
  }
};

}  // namespace

#define CUDATRACE_LAUNCH(function)                                                                                   \
  extern "C" [[gnu::flatten]] Outcome cudatrace_quick_launch_##function(const Registers* registers, uint32_t stub) { \
    return QuickLaunch<function>::run(*registers, stub);                                                             \
  }
#include "launches.inc"

}  // namespace cudatrace::shim
