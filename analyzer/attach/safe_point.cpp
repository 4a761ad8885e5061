#include "analyzer/attach/safe_point.h"

#include <linux/futex.h>
#include <sys/syscall.h>

#include <algorithm>

#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

bool is_named(std::string_view path, std::initializer_list<std::string_view> prefixes) {
  return std::ranges::any_of(prefixes, [&](std::string_view prefix) { return base_name(path).starts_with(prefix); });
}

bool is_in_vdso(const NativeFrame& frame) { return frame.file && is_named(frame.file->path(), {"[vdso"}); }

// A thread that waits for one lock may hold another. glibc's conditions and semaphores wait in other ways, or for 0.
bool waits_for_lock(const machine::SystemCall& call) {
  return call.number == SYS_futex && (call.arguments[1] & FUTEX_CMD_MASK) == FUTEX_WAIT &&
         static_cast<uint32_t>(call.arguments[2]) != 0;
}

}  // namespace

const SafePoints::Known& SafePoints::known(const NativeFrame& frame) {
  const std::string_view path = frame.file ? frame.file->path() : "";
  const auto [entry, fresh] = files_.try_emplace({std::string(path), frame.file ? frame.file->bias() : 0});
  Known& file = entry->second;
  if (!fresh || !frame.file) return file;
  if (is_named(path, {"ld-linux", "ld-2.", "libdl.so", "libdl-2.", "libcudatrace.so"})) {
    file.part = Part::loader;
  } else if (is_named(path, {"libc.so", "libc-2.", "libpthread.so", "libpthread-2.", "[vdso"})) {
    file.part = Part::libc;
    for (const char* name : {"fork", "dlopen", "dlclose", "dl_iterate_phdr"}) {
      if (const auto function = frame.file->find(name)) file.forbidding_functions.push_back(*function);
    }
  } else if (frame.file->find("malloc")) {
    file.part = Part::allocator;
  }
  return file;
}

// libc's inner functions have no names, so a place in it is judged by the shape of the stack and by the system call.
Safety SafePoints::judge(std::span<const NativeFrame> frames, const std::optional<machine::SystemCall>& call) {
  size_t innermost_in_libc = 0;
  size_t calls_out_of_libc = 0;
  bool is_in_allocator = false;
  Part inner = Part::libc;
  for (size_t i = 0; i < frames.size(); ++i) {
    const Known& file = known(frames[i]);
    const auto holds = [&](LoadedFile::Symbol function) {
      return frames[i].address - function.address < function.size;
    };
    if (file.part == Part::loader || std::ranges::any_of(file.forbidding_functions, holds)) return Safety::forbids;
    // The vDSO calls nothing, but on some processors a handler returns to it, and no tables lead further.
    if (i > 0 && is_in_vdso(frames[i]) && !is_in_vdso(frames[i - 1])) ++calls_out_of_libc;
    if (file.part == Part::libc && innermost_in_libc == i) ++innermost_in_libc;
    if (file.part == Part::libc && inner != Part::libc) ++calls_out_of_libc;
    is_in_allocator = is_in_allocator || file.part == Part::allocator;
    inner = file.part;
    // A coroutine's stack ends at such a place, and what is unwound beyond it is the stack of the coroutine's maker.
    if (file.part == Part::libc && i > innermost_in_libc && !space_.rule_at(frames[i].instruction())) break;
  }
  // libc starts every thread. A second call out of it is a signal handler or a callback, under who knows which lock.
  if (innermost_in_libc == frames.size() || calls_out_of_libc > 1) return Safety::unsafe;

  if (call && call->is_interrupted()) return waits_for_lock(*call) ? Safety::unsafe : Safety::safe;
  if (is_in_allocator) return Safety::unsafe;
  const bool is_in_thin_wrapper = innermost_in_libc == 1 && call && call->number != SYS_futex;
  return innermost_in_libc == 0 || is_in_thin_wrapper ? Safety::safe : Safety::unsafe;
}

}  // namespace cudatrace
