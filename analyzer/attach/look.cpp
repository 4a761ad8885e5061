#include "analyzer/attach/look.h"

#include <sys/stat.h>

#include <future>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/procfs.h"
#include "analyzer/attach/python_stacks.h"
#include "analyzer/attach/tracee.h"
#include "analyzer/model/process/stacks.h"

namespace cudatrace {
namespace {

constexpr std::chrono::milliseconds kTimeToStop(500);

struct Glimpse {
  enum class Result { seen, ended, would_not_stop };
  Result result = Result::seen;
  std::vector<NativeFrame> native;
  Stack python;
};

// A thread that will not stop cannot be detached either, except by the end of its tracer, so each gets its own.
Glimpse glimpse(AddressSpace& space, const PythonStacks& python, pid_t id) {
  const DeferredSignals deferred;
  const auto copy_stacks = [&]() -> Glimpse {
    Tracee thread(id);
    if (!thread.stop(deadline_in(kTimeToStop))) {
      return {thread.has_ended() ? Glimpse::Result::ended : Glimpse::Result::would_not_stop};
    }
    return {.native = space.unwind(id), .python = python.of_thread(machine::thread_pointer(thread.registers()))};
  };
  return std::async(std::launch::async, copy_stacks).get();
}

BinaryId identity_of(pid_t pid, const LoadedFile& file) {
  const std::string path = procfs::reachable_path(pid, std::string(file.path()));
  struct stat status {};
  stat(path.c_str(), &status);
  return {.path = path,
          .build_id = file.build_id(),
          .size = static_cast<uint64_t>(status.st_size),
          .mtime_ns = status.st_mtim.tv_sec * uint64_t{1'000'000'000} + status.st_mtim.tv_nsec};
}

Stack symbolized(pid_t pid, const std::vector<NativeFrame>& frames, Symbolizer& symbolizer) {
  Stack stack;
  for (const NativeFrame& frame : frames) {
    const Stack resolved =
        frame.file ? symbolizer.resolve(identity_of(pid, *frame.file), frame.address - frame.file->bias(), frame.kind)
                   : Stack{Frame{.offset = frame.address}};
    stack.insert(stack.end(), resolved.begin(), resolved.end());
  }
  return stack;
}

}  // namespace

ProcessNow look_at(pid_t pid, Symbolizer& symbolizer) {
  ProcessNow now{.pid = static_cast<uint32_t>(pid), .command = procfs::command(pid)};
  AddressSpace space(pid);
  const PythonStacks python(space);
  now.lacks_python_frames = python.is_unsupported();
  // Symbols are slow to read, and the threads should be seen at nearly one moment.
  std::vector<std::pair<pid_t, Glimpse>> glimpses;
  for (const pid_t thread : procfs::threads(pid)) glimpses.emplace_back(thread, glimpse(space, python, thread));
  for (const auto& [thread, seen] : glimpses) {
    if (seen.result == Glimpse::Result::ended) continue;
    now.threads.push_back({.thread = static_cast<uint32_t>(thread),
                           .name = procfs::status(thread, "Name"),
                           .is_stuck_in_kernel = seen.result == Glimpse::Result::would_not_stop,
                           .stack = with_python_frames(symbolized(pid, seen.native, symbolizer), seen.python)});
  }
  return now;
}

}  // namespace cudatrace
