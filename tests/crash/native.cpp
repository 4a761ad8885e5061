// Native programs that crash, or only seem to, for test_crashes.py. The first argument picks one.
#include <dlfcn.h>
#include <execinfo.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <csetjmp>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "tests/arch/machine.h"
#include "tests/scenarios/driver.h"

using namespace scenario;

// A scenario that has started CUDA, and whose output a crash does not lose.
#define PROGRAM(name)                         \
  void name##_body();                         \
  SCENARIO(name) {                            \
    std::setvbuf(stdout, nullptr, _IONBF, 0); \
    open_device();                            \
    name##_body();                            \
  }                                           \
  void name##_body()

namespace {

using Handler = void(int, siginfo_t*, void*);

int* volatile null_table = nullptr;
volatile int zero = 0;

int* make_field() { return reinterpret_cast<int*>(allocate(4096)); }
void read_cell(const volatile int* cells) { std::printf("%d\n", cells[3]); }
void write_cell(volatile int* cells) { cells[3] = 1; }
void run_illegal_instruction() { asm volatile(ILLEGAL_INSTRUCTION); }
void divide() { std::printf("%d\n", getpid() / zero); }

int recurse(int depth) {
  std::array<volatile char, 512> padding{};
  return depth < 0 ? 0 : recurse(depth + 1) + padding[0];
}

void on_thread(void (*work)()) {
  std::thread([&] {
    open_device();
    work();
  }).join();
}

void handle(int signal, Handler* handler, unsigned flags = 0) {
  struct sigaction action {};
  action.sa_sigaction = handler;
  action.sa_flags = static_cast<int>(SA_SIGINFO | flags);
  sigaction(signal, &action, nullptr);
}

void print_and_leave(int signal) {
  std::array<void*, 64> frames{};
  std::printf("signal %d under %d frames\n", signal, backtrace(frames.data(), frames.size()));
  _exit(signal);
}

void use_small_signal_stack(size_t size) {
  auto* pages = static_cast<char*>(mmap(nullptr, 1 << 20, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
  mprotect(pages + 65536, 65536, PROT_READ | PROT_WRITE);
  const stack_t small{.ss_sp = pages + 65536, .ss_flags = 0, .ss_size = size};
  std::printf("%d\n", sigaltstack(&small, nullptr));
}

const char* handler_name(sighandler_t handler) {
  if (handler == SIG_DFL) return "default";
  return handler == SIG_IGN ? "ignored" : handler == print_and_leave ? "own" : "other";
}

void show_actions(int (*ask)(int, const struct sigaction*, struct sigaction*) = sigaction) {
  for (const int signal : {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT}) {
    struct sigaction action {};
    ask(signal, nullptr, &action);
    std::printf("%s %x %d %d, ", handler_name(action.sa_handler), action.sa_flags,
                GLIBC_SETS_RESTORER && action.sa_restorer != nullptr, sigismember(&action.sa_mask, SIGUSR1));
  }
  stack_t stack{};
  sigaltstack(nullptr, &stack);
  std::printf("stack %d %zu %d\n", stack.ss_flags, stack.ss_size, stack.ss_sp != nullptr);
}

PROGRAM(sets_actions_in_every_way) {
  show_actions();
  show_actions(reinterpret_cast<decltype(&sigaction)>(dlsym(dlopen("libc.so.6", RTLD_NOW), "sigaction")));
  for (const char* name : {"signal", "bsd_signal", "ssignal", "sysv_signal", "__sysv_signal", "sigset"}) {
    auto* set = reinterpret_cast<decltype(&signal)>(dlsym(RTLD_DEFAULT, name));
    for (const sighandler_t handler : {print_and_leave, SIG_IGN, print_and_leave, SIG_DFL}) {
      std::printf("%s was %s: ", name, handler_name(set(SIGSEGV, handler)));
      show_actions();
    }
  }
  struct sigaction once {};
  once.sa_handler = [](int) { show_actions(); };
  once.sa_flags = static_cast<int>(SA_RESETHAND | SA_NODEFER);
  sigaddset(&once.sa_mask, SIGUSR1);
  sigaction(SIGBUS, &once, nullptr);
  raise(SIGBUS);
  show_actions();
  use_small_signal_stack(32768);
  show_actions();
  signal(SIGFPE, SIG_IGN);
  execl("/bin/grep", "grep", "SigIgn", "/proc/self/status", nullptr);
}

// The kernel's own struct: the handler, the flags, the restorer and the mask.
using KernelAction = std::array<uint64_t, 4>;

PROGRAM(chains_to_what_the_kernel_had) {
  static KernelAction earlier{};
  syscall(SYS_rt_sigaction, SIGSEGV, nullptr, &earlier, sizeof(uint64_t));
  signal(SIGSEGV, [](int number) {
    std::puts("chaining");
    if (earlier[0] != 0) reinterpret_cast<Handler*>(earlier[0])(number, nullptr, nullptr);
    syscall(SYS_rt_sigaction, SIGSEGV, &earlier, nullptr, sizeof(uint64_t));
  });
  read_cell(null_table);
}

// A collector's write barrier takes faults in a healthy run.
void take_and_mend_faults() {
  static void* page = mmap(nullptr, 4096, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  handle(SIGSEGV, [](int, siginfo_t*, void*) { mprotect(page, 4096, PROT_READ | PROT_WRITE); });
  for (int round = 0; round < 100; ++round) {
    mprotect(page, 4096, PROT_NONE);
    errno = round;
    write_cell(static_cast<int*>(page));
    if (errno != round) std::puts("errno changed");
  }
}

PROGRAM(jumps_out_of_its_handler) {
  static sigjmp_buf back;
  use_small_signal_stack(65536);
  handle(
      SIGSEGV, [](int, siginfo_t*, void*) { siglongjmp(back, 1); }, SA_ONSTACK);
  if (sigsetjmp(back, 1) == 0) read_cell(make_field());
  // This handler's frame lies just where the fault's did.
  struct sigaction leave {};
  leave.sa_handler = [](int) { _exit(1); };
  leave.sa_flags = SA_ONSTACK;
  sigaction(SIGTERM, &leave, nullptr);
  raise(SIGTERM);
}

void reads_freed(CUresult (*make)(void**), CUresult (*release)(void*)) {
  void* memory = nullptr;
  CHECK(make(&memory));
  write_cell(static_cast<int*>(memory));
  CHECK(release(memory));
  read_cell(static_cast<int*>(memory));
}

PROGRAM(forks_a_child_that_crashes) {
  const pid_t child = fork();
  if (child == 0) run_illegal_instruction();
  int status = 0;
  waitpid(child, &status, 0);
  std::printf("%d\n", WTERMSIG(status));
}

PROGRAM(reads_device_memory) { read_cell(make_field()); }

PROGRAM(writes_device_memory) {
  on_thread([] { write_cell(make_field()); });
}

PROGRAM(gives_device_memory_to_libc) { std::puts(reinterpret_cast<char*>(make_field())); }

PROGRAM(reads_freed_device_memory) {
  int* field = make_field();
  CHECK(cuMemFree(reinterpret_cast<CUdeviceptr>(field)));
  read_cell(field);
}

PROGRAM(reads_freed_pinned_memory) {
  reads_freed([](void** out) { return cuMemAllocHost(out, 4096); }, cuMemFreeHost);
}

PROGRAM(reads_freed_managed_memory) {
  reads_freed([](void** out) { return cuMemAllocManaged(reinterpret_cast<CUdeviceptr*>(out), 4096, 1); },
              [](void* memory) { return cuMemFree(reinterpret_cast<CUdeviceptr>(memory)); });
}

PROGRAM(reads_null) { read_cell(null_table); }

PROGRAM(reads_null_after_a_probe) {
  CUdevice device = 0;
  cuDeviceGet(&device, 7);
  read_cell(null_table);
}

PROGRAM(reads_what_it_was_refused) {
  void* memory = nullptr;
  cuMemAllocHost(&memory, size_t{1} << 40);
  read_cell(static_cast<int*>(memory));
}

PROGRAM(calls_null) { reinterpret_cast<void (*)()>(null_table)(); }

PROGRAM(divides_by_zero) { divide(); }

PROGRAM(runs_an_illegal_instruction) { run_illegal_instruction(); }

PROGRAM(traps) { __builtin_trap(); }

PROGRAM(frees_twice) {
  void* volatile block = std::malloc(64);
  std::free(block);
  std::free(block);
}

PROGRAM(overflows) { recurse(0); }

PROGRAM(overflows_on_a_thread) {
  on_thread([] { recurse(0); });
}

PROGRAM(overflows_with_no_stack_for_its_handler) {
  handle(
      SIGSEGV, [](int number, siginfo_t*, void*) { _exit(number); }, SA_ONSTACK);
  recurse(0);
}

PROGRAM(crashes_in_the_driver) { cuCtxSynchronize(); }

PROGRAM(handler_leaves) {
  signal(SIGSEGV, print_and_leave);
  read_cell(make_field());
}

PROGRAM(handler_exits) {
  signal(SIGSEGV, [](int) { std::exit(0); });
  read_cell(make_field());
}

PROGRAM(handler_aborts) {
  signal(SIGSEGV, [](int) { std::abort(); });
  read_cell(make_field());
}

PROGRAM(handler_runs_once) {
  handle(
      SIGSEGV, [](int, siginfo_t* info, void*) { std::printf("%d\n", info->si_code); }, SA_RESETHAND);
  read_cell(make_field());
}

PROGRAM(handler_raises_again) {
  signal(SIGSEGV, [](int number) {
    signal(number, SIG_DFL);
    raise(number);
  });
  read_cell(make_field());
}

PROGRAM(handler_has_a_small_stack) {
  use_small_signal_stack(sysconf(_SC_MINSIGSTKSZ) * 2 + 1024);
  handle(
      SIGSEGV, [](int number, siginfo_t*, void*) { _exit(number); }, SA_ONSTACK);
  read_cell(make_field());
}

PROGRAM(handler_raises_on_a_small_stack) {
  use_small_signal_stack(sysconf(_SC_MINSIGSTKSZ) + 2048);
  // The loader would need more stack than that to bind the name.
  raise(0);
  handle(
      SIGSEGV, [](int, siginfo_t*, void*) { raise(SIGABRT); }, SA_ONSTACK);
  read_cell(make_field());
}

PROGRAM(crashes_with_a_tiny_signal_stack) {
  use_small_signal_stack(2048);
  run_illegal_instruction();
}

PROGRAM(crashes_with_a_damaged_environment) {
  environ = reinterpret_cast<char**>(8);
  run_illegal_instruction();
}

PROGRAM(sends_itself_a_fault) {
  kill(getpid(), SIGBUS);
  std::puts("still here");
}

PROGRAM(is_killed) { raise(SIGKILL); }

PROGRAM(recovers_from_faults) { take_and_mend_faults(); }

PROGRAM(recovers_and_fails) {
  take_and_mend_faults();
  std::exit(1);
}

PROGRAM(shows_caught_signals) { std::system("grep SigCgt /proc/$PPID/status"); }

}  // namespace
