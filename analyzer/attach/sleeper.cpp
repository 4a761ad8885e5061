#include "analyzer/attach/sleeper.h"

#include <fcntl.h>
#include <sched.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string>
#include <thread>

#include "analyzer/attach/procfs.h"
#include "analyzer/run/processes.h"
#include "analyzer/support/error.h"
#include "analyzer/support/file.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr size_t kRecordSize = 2 * sizeof(uint64_t);

uint64_t count_of_sleeps(pid_t thread) {
  return std::strtoull(procfs::status(thread, "voluntary_ctxt_switches").c_str(), nullptr, 10);
}

// It is "running", or the call's number and arguments, or -1, followed by the stack and instruction pointers.
std::string position_of(pid_t thread) {
  const Descriptor file(open(fmt::format("/proc/{}/syscall", thread).c_str(), O_RDONLY | O_CLOEXEC));
  std::array<char, 256> text{};
  if (file.number() >= 0 && read(file.number(), text.data(), text.size() - 1) >= 0) return text.data();
  const bool is_refused = errno == EACCES || errno == EPERM;
  if (is_refused && procfs::is_alive(thread)) throw InputError("{}", procfs::why_tracing_is_refused(thread));
  return procfs::status(thread, "State").find_first_of("SDTt") == 0 ? "-1 0 0" : "running";
}

// When the thread last ran, by the scheduler's clock of the processor that it ran on.
std::optional<std::chrono::duration<double, std::milli>> last_run(pid_t thread) {
  const std::string time = process_field(thread, "sched", "se.exec_start");
  if (time.empty()) return std::nullopt;
  return std::chrono::duration<double, std::milli>(std::strtod(time.c_str(), nullptr));
}

bool reaches_outermost(const AddressSpace& space, const std::vector<NativeFrame>& frames) {
  const std::optional<FrameRule> rule = space.rule_at(frames.back().instruction());
  return frames.size() == AddressSpace::kMostFrames || (rule && rule->is_outermost);
}

// A chain of stale records ends by joining the live ones. Where it has a call of `function` return from another one,
// that call's record is the true one.
std::optional<uint64_t> record_taken_over(const AddressSpace& space, std::span<const NativeFrame> chain,
                                          uint64_t function) {
  for (size_t i = 1; i < chain.size(); ++i) {
    if (machine::callee_before(space, chain[i].address) != function) continue;
    const auto inner = machine::prologue_of(space, chain[i - 1].instruction());
    if (inner && inner->function == function) break;
    return chain[i].stack_pointer - kRecordSize;
  }
  return std::nullopt;
}

// The last frame needs the frame pointer, which is still in its register, so the record that it points to is searched
// for. The function's locals may hold the records of calls that have long returned. The search therefore starts above
// them, and takes a record only if its call is to this function, or may be and leads all the way to the thread's start.
std::optional<std::vector<NativeFrame>> unwind_by_search(AddressSpace& space, machine::FrameRegisters registers,
                                                         const std::vector<NativeFrame>& known) {
  constexpr size_t kMostStackSearched = 1 << 20;
  const std::optional<machine::Prologue> prologue = machine::prologue_of(space, known.back().instruction());
  const uint64_t lowest = known.back().stack_pointer + (prologue ? prologue->frame_size : 0);
  const std::string stack = space.read(lowest, kMostStackSearched);
  int tries_left = 32;
  for (size_t at = 0; at + kRecordSize <= stack.size() && tries_left > 0; at += sizeof(uint64_t)) {
    uint64_t return_address = 0;
    std::memcpy(&return_address, &stack[at + sizeof(uint64_t)], sizeof return_address);
    const auto callee = space.file_at(return_address) ? machine::callee_before(space, return_address) : std::nullopt;
    if (!callee) continue;
    const bool is_proven = prologue && *callee == prologue->function;
    // After a tail call the caller names another function, which is believed only where the prologue puts the record.
    if (!is_proven && *callee != 0 && prologue && at != 0) continue;
    --tries_left;
    registers.by_dwarf_number[machine::kDwarfFramePointer] = lowest + at;
    std::vector<NativeFrame> frames = space.unwind(registers);
    if (frames.size() <= known.size()) continue;
    if (is_proven) return frames;
    const auto chain = std::span(frames).subspan(known.size());
    if (const auto record = prologue ? record_taken_over(space, chain, prologue->function) : std::nullopt) {
      registers.by_dwarf_number[machine::kDwarfFramePointer] = *record;
      return space.unwind(registers);
    }
    if (reaches_outermost(space, frames)) return frames;
  }
  return std::nullopt;
}

}  // namespace

std::optional<Sleeper> Sleeper::find(pid_t thread) {
  Sleeper sleeper;
  sleeper.thread_ = thread;
  sleeper.sleeps_ = count_of_sleeps(thread);
  const std::string position = position_of(thread);
  std::vector<uint64_t> words;
  for (const std::string_view word : split(position, ' ')) words.push_back(std::strtoull(word.data(), nullptr, 0));
  if (words.size() < 3) return std::nullopt;
  sleeper.instruction_pointer_ = words.back();
  sleeper.stack_pointer_ = words[words.size() - 2];
  if (words.size() == 9) {
    sleeper.call_ = {static_cast<long>(words[0]),
                     {words[1], words[2], words[3], words[4], words[5], words[6]},
                     machine::kRepeatUnlessHandled};
  }
  return sleeper;
}

// A thread that woke is either still running or has been counted as falling asleep again.
bool Sleeper::has_run() const {
  return position_of(thread_).starts_with("running") || count_of_sleeps(thread_) != sleeps_;
}

bool Sleeper::woke_only_to_stop(int stops) const { return count_of_sleeps(thread_) <= sleeps_ + stops; }

// That clock differs between processors, so it is read by running on the thread's. It leaves out the time of
// interrupts, and so never makes a sleep seem longer than it was.
std::optional<std::chrono::steady_clock::time_point> Sleeper::asleep_since() const {
  constexpr size_t kProcessorAfterName = 36;
  const std::string stat = process_file(thread_, "stat");
  const auto fields = split(trimmed(std::string_view(stat).substr(stat.rfind(')') + 1)), ' ');
  const auto then = last_run(thread_);
  if (!then || fields.size() <= kProcessorAfterName) return std::nullopt;
  cpu_set_t before;
  cpu_set_t there;
  CPU_ZERO(&there);
  CPU_SET(std::atoi(fields[kProcessorAfterName].data()), &there);
  if (sched_getaffinity(0, sizeof before, &before) != 0 || sched_setaffinity(0, sizeof there, &there) != 0) {
    return std::nullopt;
  }
  std::this_thread::sleep_for(std::chrono::microseconds(1));
  const auto now = last_run(static_cast<pid_t>(syscall(SYS_gettid)));
  const auto time = std::chrono::steady_clock::now();
  sched_setaffinity(0, sizeof before, &before);
  if (!now || *now < *then) return std::nullopt;
  return time - std::chrono::duration_cast<std::chrono::nanoseconds>(*now - *then);
}

std::vector<NativeFrame> Sleeper::unwind(AddressSpace& space) const {
  if (!is_located()) return {};
  machine::FrameRegisters registers{.instruction_pointer = instruction_pointer_};
  if (call_) registers.by_dwarf_number = machine::argument_registers(*call_);
  registers.by_dwarf_number[machine::kDwarfStackPointer] = stack_pointer_;
  std::vector<NativeFrame> frames = space.unwind(registers);
  const auto rule = frames.empty() ? std::nullopt : space.rule_at(frames.back().instruction());
  if (frames.size() == 1) {
    for (const uint64_t caller : machine::callers_of_leaf(space, stack_pointer_ + (rule ? rule->base_offset : 0)))
      frames.push_back({.address = caller, .file = space.file_at(caller)});
    if (frames.size() > 1) return frames;
  }
  const bool lacks_frame_pointer = rule && rule->base_register != machine::kDwarfStackPointer;
  return lacks_frame_pointer ? unwind_by_search(space, registers, frames).value_or(frames) : frames;
}

// glibc tells the kernel of each thread's list of robust mutexes, whose head lies inside the thread's control block.
uint64_t thread_pointer_of(const AddressSpace& space, pid_t thread) {
  constexpr uint64_t kFarthest = 2048;
  constexpr uint64_t kAlignment = 16;
  uint64_t head = 0;
  size_t size = 0;
  if (syscall(SYS_get_robust_list, thread, &head, &size) != 0 || head == 0) return 0;
  for (uint64_t block = head & ~(kAlignment - 1); head - block < kFarthest; block -= kAlignment) {
    if (machine::is_thread_pointer(space, block)) return block;
  }
  return 0;
}

}  // namespace cudatrace
