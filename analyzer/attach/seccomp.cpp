#include "analyzer/attach/seccomp.h"

#include <linux/audit.h>
#include <linux/capability.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstddef>
#include <cstdlib>
#include <string>
#include <vector>

#include "analyzer/attach/arch/system_calls.h"
#include "analyzer/attach/procfs.h"
#include "analyzer/run/processes.h"

namespace cudatrace::seccomp {
namespace {

bool has_filter(pid_t thread) { return std::atoi(procfs::status(thread, "Seccomp").c_str()) != 0; }

// Filters are inherited and never removed, so a descendant with as many as its ancestor has the same ones. Linux counts
// them from 5.9. Before that, a process that lacks the rights to add one is known to have only what it inherited.
std::string filter_count(pid_t thread) {
  if (procfs::status(thread, "Seccomp") != std::to_string(SECCOMP_MODE_FILTER)) return {};
  if (std::string count = procfs::status(thread, "Seccomp_filters"); !count.empty()) return count;
  const bool may_add = procfs::status(thread, "NoNewPrivs") != "0" || procfs::has_bit(thread, "CapBnd", CAP_SYS_ADMIN);
  return may_add ? "" : "inherited";
}

// The oldest ancestor with the same filters. A container's runtime gives every process that it starts in the container
// the filter of the first, and their parent is out of sight.
pid_t origin_of_filters(pid_t thread) {
  const std::string count = filter_count(thread);
  for (pid_t origin = thread;;) {
    const pid_t parent = std::atoi(procfs::status(origin, "PPid").c_str());
    if (parent == 0 && filter_count(1) == count && process_file(origin, "cgroup") == process_file(1, "cgroup"))
      return 1;
    if (filter_count(parent) != count) return origin;
    origin = parent;
  }
}

bool has_our_filter(pid_t thread) {
  const std::string count = filter_count(thread);
  return !count.empty() && count == filter_count(getpid()) && origin_of_filters(thread) == origin_of_filters(getpid());
}

// A child makes each call under one more filter, which refuses them all. Of several filters the harshest wins, so no
// call is carried out and a fatal one still ends the child. Returns how many it survived.
size_t try_under_our_filter(std::span<const long> calls) {
  void* shared = mmap(nullptr, sizeof(size_t), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  if (shared == MAP_FAILED) return 0;
  volatile size_t& survived = *static_cast<size_t*>(shared);
  const pid_t child = fork();
  if (child == 0) {
    std::array<sock_filter, 4> refusal{{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 0, 1),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
                                        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)}};
    const sock_fprog program{refusal.size(), refusal.data()};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const bool is_confined = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0;
    for (size_t i = 0; is_confined && i < calls.size(); ++i) {
      for (const long word : {0L, -1L}) {
        if (calls[i] != SYS_exit_group) syscall(calls[i], word, word, word, word, word, word);
      }
      survived = i + 1;
    }
    syscall(SYS_exit_group, 0);
  }
  if (child > 0) waitpid(child, nullptr, 0);
  const size_t count = survived;
  munmap(shared, sizeof(size_t));
  return count;
}

// It is empty when they cannot be read.
std::vector<std::vector<sock_filter>> filters_of(pid_t thread) {
  constexpr int kGetFilter = 0x420c;  // PTRACE_SECCOMP_GET_FILTER
  for (std::vector<std::vector<sock_filter>> filters;;) {
    std::vector<sock_filter> program(BPF_MAXINSNS);
    const long length = syscall(SYS_ptrace, kGetFilter, thread, filters.size(), program.data());
    if (length < 0 && errno != ENOENT) return {};
    if (length < 0) return filters;
    program.resize(length);
    filters.push_back(std::move(program));
  }
}

// The accumulator, where it is the same for all arguments. The other registers are taken to be unknown.
using Accumulator = std::optional<uint32_t>;

Accumulator after(const sock_filter& step, Accumulator before, long call) {
  switch (step.code) {
    case BPF_LD | BPF_W | BPF_ABS:
      if (step.k == offsetof(seccomp_data, nr)) return call;
      return step.k == offsetof(seccomp_data, arch) ? Accumulator(CUDATRACE_AUDIT_ARCH) : std::nullopt;
    case BPF_LD | BPF_IMM:
      return step.k;
    case BPF_ALU | BPF_AND | BPF_K:
      return before ? Accumulator(*before & step.k) : std::nullopt;
    case BPF_ST:
    case BPF_STX:
    case BPF_MISC | BPF_TAX:
      return before;
    default:
      return std::nullopt;
  }
}

std::optional<bool> is_taken(const sock_filter& jump, Accumulator value) {
  if (!value || BPF_SRC(jump.code) != BPF_K) return std::nullopt;
  if (BPF_OP(jump.code) == BPF_JEQ) return *value == jump.k;
  if (BPF_OP(jump.code) == BPF_JGT) return *value > jump.k;
  if (BPF_OP(jump.code) == BPF_JGE) return *value >= jump.k;
  return (*value & jump.k) != 0;
}

// The kernel kills for any action that it does not know.
bool is_fatal(Accumulator result) {
  constexpr uint32_t kAction = 0xffff0000;
  constexpr uint32_t kNotify = 0x7fc00000;
  constexpr uint32_t kLog = 0x7ffc0000;
  constexpr std::array<uint32_t, 5> kHarmless{SECCOMP_RET_ALLOW, SECCOMP_RET_ERRNO, SECCOMP_RET_TRACE, kNotify, kLog};
  return !result || std::ranges::count(kHarmless, *result & kAction) == 0;
}

}  // namespace

// A filter jumps only forward, so one pass sees every way to an instruction before the instruction itself.
bool may_kill(std::span<const sock_filter> program, long call) {
  std::vector<std::optional<Accumulator>> reached(program.size() + 1);
  const auto reach = [&](size_t at, Accumulator value) {
    std::optional<Accumulator>& known = reached[std::min(at, program.size())];
    known.emplace(!known || *known == value ? value : std::nullopt);
  };
  reach(0, 0);
  for (size_t at = 0; at < program.size(); ++at) {
    if (!reached[at]) continue;
    const sock_filter& step = program[at];
    const Accumulator value = *reached[at];
    if (BPF_CLASS(step.code) == BPF_RET) {
      if (is_fatal(BPF_RVAL(step.code) == BPF_K ? step.k : value)) return true;
    } else if (step.code == (BPF_JMP | BPF_JA)) {
      reach(at + 1 + step.k, value);
    } else if (BPF_CLASS(step.code) == BPF_JMP) {
      const std::optional<bool> taken = is_taken(step, value);
      if (taken.value_or(true)) reach(at + 1 + step.jt, value);
      if (!taken.value_or(false)) reach(at + 1 + step.jf, value);
    } else {
      reach(at + 1, after(step, value, call));
    }
  }
  return reached.back().has_value();
}

bool can_be_known(pid_t thread) {
  return !has_filter(thread) || has_our_filter(thread) ||
         (!has_filter(getpid()) && procfs::has_bit(getpid(), "CapEff", CAP_SYS_ADMIN));
}

std::optional<size_t> first_fatal_call(pid_t thread, std::span<const long> calls) {
  if (!has_filter(thread)) return std::nullopt;
  size_t harmless = 0;
  if (has_our_filter(thread)) {
    // Every thread in a container comes here, and this process's own filter does not change.
    static std::vector<long> survived;
    const auto is_tried = [&](long call) { return std::ranges::count(survived, call) != 0; };
    if (std::ranges::all_of(calls, is_tried)) return std::nullopt;
    harmless = try_under_our_filter(calls);
    survived.insert(survived.end(), calls.begin(), calls.begin() + harmless);
  } else if (const auto filters = filters_of(thread); !filters.empty()) {
    const auto is_killed = [&](long call) {
      return std::ranges::any_of(filters, [&](const auto& program) { return may_kill(program, call); });
    };
    harmless = std::ranges::find_if(calls, is_killed) - calls.begin();
  }
  return harmless < calls.size() ? std::optional(harmless) : std::nullopt;
}

}  // namespace cudatrace::seccomp
