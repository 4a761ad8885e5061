// File systems and descriptors that let the shim down. Each workload ends on a failure that should still be explained.
#include <fcntl.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <fstream>
#include <span>

#include "tests/arch/machine.h"
#include "tests/shim/programs/workload.h"

using namespace scenario;

namespace {

// Every folder whose path holds WORKLOAD_NETWORK passes for NFS.
void disguise(const std::filesystem::path& path, struct statfs& status) {
  const char* part = std::getenv("WORKLOAD_NETWORK");
  if (part != nullptr && path.string().find(part) != std::string::npos) status.f_type = NFS_SUPER_MAGIC;
}

void install_filter(std::span<sock_filter> filter) {
  const sock_fprog program{static_cast<uint16_t>(filter.size()), filter.data()};
  CHECK(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
  CHECK(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program));
}

// The kernel itself refuses, however the shim makes the call. With `flags`, only calls with one in their fourth
// argument.
void filter_system_call(unsigned number, unsigned action, unsigned flags = 0) {
  std::array<sock_filter, 6> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, number, 0, 3),
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, args[3])),
      BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, flags, 0, static_cast<uint8_t>(flags != 0)),
      BPF_STMT(BPF_RET | BPF_K, action),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  install_filter(filter);
}

void refuse_system_call(unsigned number, unsigned error, unsigned flags = 0) {
  filter_system_call(number, SECCOMP_RET_ERRNO | error, flags);
}

void fill_disk() {
  for (const unsigned call : {SYS_pwrite64, SYS_pwritev}) refuse_system_call(call, ENOSPC);
}

void set_limit(__rlimit_resource resource, rlim_t value) {
  const rlimit limit{value, value};
  CHECK(setrlimit(resource, &limit));
}

// Enough, on enough threads, that the trace has to grow.
void grow_trace() {
  open_device();
  CUfunction empty = kernel("empty");
  const auto work = [empty](const std::stop_token&) {
    for (int i = 0; i < 3000; ++i) work_once(empty);
  };
  start_threads(2, work);
  work({});
}

// WORKLOAD_LATE lets the trace begin before the trouble does.
template <class Trouble>
void work_despite(Trouble trouble) {
  if (std::getenv("WORKLOAD_LATE") != nullptr) {
    open_device();
    allocate(64);
  }
  trouble();
  grow_trace();
  CHECK(overrun_a_buffer());
}

size_t mapped_traces() {
  std::ifstream maps("/proc/self/maps");
  size_t count = 0;
  // A mapping that allows no access cannot raise SIGBUS.
  for (std::string line; std::getline(maps, line);) {
    count += line.ends_with(".cudatrace") && line.find(" ---p ") == std::string::npos ? 1 : 0;
  }
  return count;
}

// Once the ring has gone round, any system call but the clock's is fatal.
template <class Caller>
void launch_in_a_steady_state(Caller call) {
  open_device();
  static CUfunction empty = kernel("empty");
  std::array<sock_filter, 5> filter = {{
      BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_clock_gettime, 2, 0),
      BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, 1, 0),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_KILL),
      BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
  }};
  for (int round = 0; round < 60000; ++round) {
    if (round == 40000) install_filter(filter);
    call([] {
      CUdevice device = 0;
      CHECK(launch(empty, {}));
      CHECK(cuCtxGetDevice(&device));
    });
  }
  syscall(SYS_exit_group, 0);
}

}  // namespace

// These take the place of libc's for the whole process.
extern "C" int fstatfs(int descriptor, struct statfs* status) noexcept {
  const auto result = static_cast<int>(syscall(SYS_fstatfs, descriptor, status));
  std::error_code ignored;
  disguise(std::filesystem::read_symlink("/proc/self/fd/" + std::to_string(descriptor), ignored), *status);
  return result;
}

extern "C" int statfs(const char* path, struct statfs* status) noexcept {
  const auto result = static_cast<int>(syscall(SYS_statfs, path, status));
  disguise(path, *status);
  return result;
}

SCENARIO(launches_in_a_sandbox) {
  open_device();
  CUfunction empty = kernel("empty");
  filter_system_call(SYS_process_vm_readv, SECCOMP_RET_KILL_PROCESS);
  CHECK(launch(empty, {}));
  CHECK(cuCtxSynchronize());
  announce("ok");
}

SCENARIO(healthy_disk) {
  work_despite([] {});
}

SCENARIO(full_disk) { work_despite(fill_disk); }

SCENARIO(unusual_calls_kill) {
  for (const unsigned call : {SYS_fallocate, SYS_syslog, SYS_ftruncate, SYS_flock}) {
    filter_system_call(call, SECCOMP_RET_KILL);
  }
  grow_trace();
  CHECK(cuCtxSynchronize());
}

SCENARIO(no_mmap) {
  work_despite([] { refuse_system_call(SYS_mmap, ENODEV, MAP_SHARED); });
}

SCENARIO(no_memory_probe) {
  work_despite([] { refuse_system_call(SYS_process_vm_readv, EPERM); });
}

SCENARIO(deleted_folder) {
  work_despite([] { std::filesystem::remove_all("trace"); });
}

SCENARIO(file_size_limit) {
  work_despite([] { set_limit(RLIMIT_FSIZE, workload_count()); });
}

SCENARIO(descriptor_limit) {
  work_despite([] { set_limit(RLIMIT_NOFILE, workload_count()); });
}

// The limit leaves room for the threads' stacks and little else.
SCENARIO(address_space_limit) {
  work_despite([] {
    rlim_t pages = 0;
    std::ifstream("/proc/self/statm") >> pages;
    set_limit(RLIMIT_AS, pages * getpagesize() + workload_count());
  });
}

SCENARIO(network_disk) {
  grow_trace();
  std::printf("%zu traces mapped\n", mapped_traces());
  CHECK(overrun_a_buffer());
}

SCENARIO(works_then_idles) {
  open_device();
  CHECK(launch(kernel("empty"), {}));
  CHECK(cuCtxSynchronize());
  announce("idle");
  pause();
}

SCENARIO(leaves_by_its_last_thread) {
  open_device();
  announce("leaving");
  pthread_exit(nullptr);
}

// As a daemon does. Its own file then takes every number that the shim may have had.
SCENARIO(closes_descriptors) {
  open_device();
  allocate(64);
  std::vector<int> held;
  for (const auto& entry : std::filesystem::directory_iterator("/proc/self/fd"))
    held.push_back(std::stoi(entry.path().filename()));
  std::erase_if(held, [](int descriptor) { return descriptor <= STDERR_FILENO; });
  for (const int descriptor : held) close(descriptor);
  const int own = open("own-file", O_RDWR | O_CREAT | O_TRUNC, 0600);
  CHECK(write(own, "mine", 4) != 4);
  for (const int descriptor : held) dup2(own, descriptor);
  grow_trace();
  const CUresult result = overrun_a_buffer();
  struct stat status {};
  for (const int descriptor : held) CHECK(fstat(descriptor, &status));
  std::printf("size %ld, offset %ld\n", status.st_size, lseek(own, 0, SEEK_CUR));
  CHECK(result);
}

// A trace that took the number of a closed stdout would receive the program's output.
SCENARIO(closes_standard_streams) {
  work_despite([] {
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
    open_device();
    allocate(64);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      if (fcntl(stream, F_GETFD) >= 0) _exit(9);
    }
  });
}

SCENARIO(launches_in_a_steady_state) {
  launch_in_a_steady_state([](void (*work)()) { work(); });
}

// Like Java's, this code has no unwind tables, and keeps a value of its own in the frame pointer.
SCENARIO(launches_from_generated_code) {
  constexpr auto kCode = std::to_array<unsigned char>(CALL_FIRST_WITH_SECOND_AS_FRAME_POINTER);
  void* page = mmap(nullptr, kCode.size(), PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  CHECK(page == MAP_FAILED);
  std::ranges::copy(kCode, static_cast<unsigned char*>(page));
  __builtin___clear_cache(static_cast<char*>(page), static_cast<char*>(page) + kCode.size());
  uint64_t round = 0;
  launch_in_a_steady_state(
      [&](void (*work)()) { reinterpret_cast<void (*)(void (*)(), uint64_t)>(page)(work, ++round); });
}

// It stands for another process that was stopped at a bad moment.
SCENARIO(locks_the_folder) {
  work_despite([] {
    mkdir("trace", S_IRWXU);
    CHECK(flock(open("trace", O_RDONLY), LOCK_EX));
  });
}
