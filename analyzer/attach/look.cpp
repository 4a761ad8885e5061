#include "analyzer/attach/look.h"

#include <sys/stat.h>

#include <algorithm>
#include <chrono>
#include <optional>
#include <thread>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/procfs.h"
#include "analyzer/attach/python_stacks.h"
#include "analyzer/attach/seccomp.h"
#include "analyzer/attach/sleeper.h"
#include "analyzer/attach/tracer.h"
#include "analyzer/run/processes.h"
#include "analyzer/support/error.h"

namespace cudatrace {
namespace {

struct Glimpse {
  std::vector<NativeFrame> native;
  Stack python;
  std::optional<Sleeper> uninterruptible;  // set when it was in such a sleep
  bool is_running = false;
};

bool is_same_place(const Glimpse& one, const Glimpse& other) {
  return std::ranges::equal(one.native, other.native, {}, &NativeFrame::address, &NativeFrame::address) &&
         std::ranges::equal(one.python, other.python, {}, &Frame::line, &Frame::line);
}

// Nothing for a thread that falls asleep first. Throws InputError for one that cannot be stopped.
std::optional<Glimpse> glimpse_by_stopping(AddressSpace& space, const PythonStacks& python, pid_t id) {
  constexpr std::chrono::seconds kLongestStop(2);
  TracerProcess helper(space.pid(), std::chrono::milliseconds(200), [&](Tracer& tracer) {
    const Tracee* thread = Sleeper::find(id) ? nullptr : tracer.hold(id);
    if (thread == nullptr) return tracer.answer({});
    tracer.answer({reinterpret_cast<const char*>(&thread->registers()), sizeof(machine::Registers)});
    static_cast<void>(tracer.is_dismissed(kLongestStop));
  });
  machine::Registers registers{};
  if (helper.answer().copy(reinterpret_cast<char*>(&registers), sizeof registers) == 0) return std::nullopt;
  return Glimpse{space.unwind(machine::frame_registers(registers)),
                 python.of_thread(machine::thread_pointer(space, registers)), std::nullopt, true};
}

// A sleeping thread is read as it lies. One that keeps waking is believed when it is twice seen at the same place.
Glimpse glimpse(AddressSpace& space, const PythonStacks& python, pid_t id, MayStop allowed) {
  constexpr int kTries = 40;
  constexpr int kTriesBeforeStop = 4;
  constexpr std::chrono::microseconds kBetweenTries(200);
  const uint64_t thread_pointer = thread_pointer_of(space, id);
  // An unknown filter might forbid the calls that finish a transfer.
  bool may_stop = allowed == MayStop::yes && seccomp::can_be_known(id);
  std::optional<Glimpse> doubtful;
  for (int tries = 1; tries <= kTries && procfs::is_alive(id); ++tries) {
    if (const std::optional<Sleeper> sleeper = Sleeper::find(id)) {
      Glimpse seen{sleeper->unwind(space), python.of_thread(thread_pointer)};
      if (procfs::status(id, "State").starts_with('D')) seen.uninterruptible = sleeper;
      if (!sleeper->has_run() || (doubtful && is_same_place(seen, *doubtful))) return seen;
      doubtful = std::move(seen);
    } else if (tries >= kTriesBeforeStop && may_stop) {
      try {
        if (std::optional<Glimpse> seen = glimpse_by_stopping(space, python, id)) return *seen;
      } catch (const InputError&) {
        may_stop = false;  // A debugger has it, for example.
      }
    } else {
      std::this_thread::sleep_for(kBetweenTries);
    }
  }
  // The reader of Python's frames trusts no pointer, so it can read those of a thread that moves.
  return {.python = python.of_thread(thread_pointer), .is_running = true};
}

// A read from a disk cannot be interrupted either, but soon ends.
bool stays_uninterruptible(const Glimpse& seen, Deadline deadline) {
  while (seen.uninterruptible && !seen.uninterruptible->has_run()) {
    if (has_passed(deadline)) return true;
    std::this_thread::sleep_for(std::chrono::milliseconds(10));
  }
  return false;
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

// A file gets its ID when it is first seen in a stack.
format::Location locate(pid_t pid, const NativeFrame& frame, std::vector<LoadedFile>& files, Snapshot& snapshot) {
  if (!frame.file) return format::address_of(frame.address);
  const auto index = static_cast<size_t>(std::ranges::find(files, *frame.file) - files.begin());
  if (index == files.size()) {
    files.push_back(*frame.file);
    snapshot.binaries.push_back(identity_of(pid, *frame.file));
  }
  return format::locate(static_cast<Id>(index + 1), format::address_of(frame.address - frame.file->bias()));
}

}  // namespace

Snapshot look_at(pid_t pid, MayStop may_stop) {
  Snapshot snapshot{{.time = monotonic_time(), .pid = static_cast<uint32_t>(pid)}, procfs::command(pid)};
  AddressSpace space(pid);
  const PythonStacks python(space);
  if (python.is_unsupported()) snapshot.flags |= Snapshot::kLacksPythonFrames;
  // The threads should be seen at nearly one moment.
  std::vector<std::pair<pid_t, Glimpse>> glimpses;
  for (const pid_t id : procfs::threads(pid)) glimpses.emplace_back(id, glimpse(space, python, id, may_stop));
  const Deadline stuck = deadline_in(std::chrono::milliseconds(500));
  std::vector<LoadedFile> files;
  for (const auto& [id, seen] : glimpses) {
    ThreadSnapshot thread{
        .thread = static_cast<uint32_t>(id), .name = procfs::status(id, "Name"), .python = seen.python};
    if (thread.name.empty() && seen.native.empty()) continue;
    if (stays_uninterruptible(seen, stuck)) thread.flags |= Snapshot::kStuckInKernel;
    if (seen.is_running) thread.flags |= Snapshot::kRunning;
    for (const NativeFrame& frame : seen.native)
      thread.native.push_back({locate(pid, frame, files, snapshot), frame.kind});
    snapshot.threads.push_back(std::move(thread));
  }
  return snapshot;
}

}  // namespace cudatrace
