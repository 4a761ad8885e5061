#include "shim/process/exec.h"

#include <alloca.h>
#include <spawn.h>

#include <cstdarg>
#include <cstdio>
#include <cstdlib>

#include "shim/base/files.h"
#include "shim/base/libc.h"
#include "shim/base/memory.h"
#include "shim/core/session.h"
#include "shim/process/executable.h"
#include "shim/process/persist.h"
#include "shim/process/without_shim.h"

namespace cudatrace::shim {
namespace {

using Strings = char* const*;
using Spawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*, Strings, Strings);

constinit NextFunction<int(const char*, Strings)> next_execv("execv"), next_execvp("execvp");
constinit NextFunction<int(const char*, Strings, Strings)> next_execve("execve"), next_execvpe("execvpe");
constinit NextFunction<int(int, Strings, Strings)> next_fexecve("fexecve");
constinit NextFunction<Spawn> next_spawn("posix_spawn"), next_spawnp("posix_spawnp");
constinit NextFunction<int(const char*)> next_system("system");
constinit NextFunction<FILE*(const char*, const char*)> next_popen("popen");

// The first version gives a file with no #! line to the shell. Another preload's function would have taken the calls
// of either version.
class OldSpawn {
 public:
  constexpr OldSpawn(const char* name, NextFunction<Spawn>& next) : name_(name), next_(next) {}

  Spawn* get() {
    if (found_ != nullptr) return found_;
    const bool is_glibcs = address(next_.get()) == address(dlvsym(RTLD_NEXT, name_, arch::kNewSpawnVersion));
    return found_ =
               is_glibcs ? reinterpret_cast<Spawn*>(dlvsym(RTLD_NEXT, name_, arch::kFirstGlibcVersion)) : next_.get();
  }

 private:
  const char* name_;
  NextFunction<Spawn>& next_;
  std::atomic<Spawn*> found_ = nullptr;
};

constinit OldSpawn old_spawn("posix_spawn", next_spawn), old_spawnp("posix_spawnp", next_spawnp);

using Examine = Preload (*)(const char* program);

// Calls `start` with the environment that the program should get, which is the very same one unless the shim has to be
// put back or taken out.
template <class Start>
auto with_environment(Examine examine, const char* program, Strings environment, Start start) {
  if (environment != nullptr && !is_readable(address(environment), 1)) return start(environment);
  const int error = errno;
  const EnvironmentRepair repair(environment);
  const EnvironmentWithoutShim without(environment);
  const bool matters = (repair.is_needed() || without.is_needed()) && is_readable(address(program), 1);
  const Preload preload = matters ? examine(program) : Preload::unknown;
  errno = error;
  if (preload == Preload::taken && repair.is_needed()) {
    void* memory = alloca(repair.size());
    return start(repair.build(memory));
  }
  if (preload == Preload::refused && without.is_needed()) {
    void* memory = alloca(without.size());
    return start(without.build(memory));
  }
  return start(environment);
}

int spawn(Spawn* next, Examine examine, pid_t* pid, const char* program, const posix_spawn_file_actions_t* actions,
          const posix_spawnattr_t* attributes, Strings argv, Strings envp) {
  return with_environment(examine, program, envp, [&](Strings environment) {
    return next(pid, program, actions, attributes, argv, environment);
  });
}

template <class Exec>
int replace_process(Examine examine, const char* program, Strings environment, Exec exec) {
  end_session(format::End::replaced, 0);
  const int result = with_environment(examine, program, environment, exec);
  end_session(format::End::unknown, 0);
  return result;
}

// Each goes on to its own namesake where it can, since another preload may hook only that.
int exec_path(const char* path, Strings argv) {
  return replace_process(preload_in, path, environ, [&](Strings environment) {
    return environment == environ ? next_execv.get()(path, argv) : next_execve.get()(path, argv, environment);
  });
}

int exec_file(const char* file, Strings argv) {
  return replace_process(preload_on_path, file, environ, [&](Strings environment) {
    return environment == environ ? next_execvp.get()(file, argv) : next_execvpe.get()(file, argv, environment);
  });
}

int exec_path_in(const char* path, Strings argv, Strings given) {
  return replace_process(preload_in, path, given,
                         [&](Strings environment) { return next_execve.get()(path, argv, environment); });
}

// Calls `exec` with the arguments up to the null one as an array. `rest` is left just after them.
template <class Exec>
int with_listed_arguments(const char* first, va_list& rest, Exec exec) {
  // glibc declares that the first is never null, and accepts it all the same.
  asm("" : "+r"(first));
  va_list counted;
  va_copy(counted, rest);
  size_t count = 0;
  for (const char* word = first; word != nullptr; word = va_arg(counted, const char*)) ++count;
  va_end(counted);
  auto** argv = static_cast<char**>(alloca((count + 1) * sizeof(char*)));
  argv[0] = const_cast<char*>(first);
  for (size_t i = 1; i <= count; ++i) argv[i] = va_arg(rest, char*);
  return exec(argv);
}

using ShellCommand = Text<32 * KiB>;

void append_quoted(ShellCommand& command, std::string_view word) {
  command << " '";
  for (const char& letter : word) command << (letter == '\'' ? "'\\''" : std::string_view(&letter, 1));
  command << "'";
}

// system and popen start their shell where no hook sees it, with an `environ` that other threads may be reading. So
// the shell itself is told to restore the variables, and to become a second one that has the shim.
template <class Run>
auto with_shell_command(const char* command, Run run) {
  const auto examine = [](const char* shell) {
    return preload_in(shell) == Preload::taken ? Preload::taken : Preload::unknown;
  };
  return with_environment(examine, "/bin/sh", environ, [&](Strings environment) {
    if (environment == environ || command == nullptr) return run(command);
    const Scratch memory(sizeof(ShellCommand));
    if (memory.data() == nullptr) return run(command);
    ShellCommand& wrapped = *new (memory.data()) ShellCommand;
    wrapped << "export";
    const EnvironmentRepair repair(environ);
    for (const char* added : repair.added(const_cast<char**>(environment))) append_quoted(wrapped, added);
    append_quoted(wrapped << "; exec /bin/sh -c --", command);
    return run((wrapped << " sh").full() ? command : wrapped.c_str());
  });
}

}  // namespace

void find_exec_functions() {
  [](auto&... functions) { (functions.get(), ...); }(next_execv, next_execvp, next_execve, next_execvpe, next_fexecve,
                                                     next_spawn, next_spawnp, old_spawn, old_spawnp, next_system,
                                                     next_popen);
}

CUDATRACE_EXPORT int execv(const char* path, Strings argv) noexcept { return exec_path(path, argv); }
CUDATRACE_EXPORT int execvp(const char* file, Strings argv) noexcept { return exec_file(file, argv); }
CUDATRACE_EXPORT int execve(const char* path, Strings argv, Strings envp) noexcept {
  return exec_path_in(path, argv, envp);
}

CUDATRACE_EXPORT int execvpe(const char* file, Strings argv, Strings envp) noexcept {
  return replace_process(preload_on_path, file, envp,
                         [&](Strings environment) { return next_execvpe.get()(file, argv, environment); });
}

CUDATRACE_EXPORT int fexecve(int fd, Strings argv, Strings envp) noexcept {
  Text<48> path;
  path << "/proc/self/fd/" << static_cast<uint32_t>(fd);
  return replace_process(preload_in, path.c_str(), envp,
                         [&](Strings environment) { return next_fexecve.get()(fd, argv, environment); });
}

CUDATRACE_EXPORT int execl(const char* path, const char* arg, ...) noexcept {
  va_list rest;
  va_start(rest, arg);
  const int result = with_listed_arguments(arg, rest, [&](Strings argv) { return exec_path(path, argv); });
  va_end(rest);
  return result;
}

CUDATRACE_EXPORT int execlp(const char* file, const char* arg, ...) noexcept {
  va_list rest;
  va_start(rest, arg);
  const int result = with_listed_arguments(arg, rest, [&](Strings argv) { return exec_file(file, argv); });
  va_end(rest);
  return result;
}

CUDATRACE_EXPORT int execle(const char* path, const char* arg, ...) noexcept {
  va_list rest;
  va_start(rest, arg);
  const int result =
      with_listed_arguments(arg, rest, [&](Strings argv) { return exec_path_in(path, argv, va_arg(rest, Strings)); });
  va_end(rest);
  return result;
}

CUDATRACE_EXPORT int posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                                 const posix_spawnattr_t* attributes, Strings argv, Strings envp) {
  return spawn(next_spawn.get(), preload_in, pid, path, actions, attributes, argv, envp);
}

CUDATRACE_EXPORT int posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                                  const posix_spawnattr_t* attributes, Strings argv, Strings envp) {
  return spawn(next_spawnp.get(), preload_on_path, pid, file, actions, attributes, argv, envp);
}

extern "C" int cudatrace_old_posix_spawn(pid_t* pid, const char* path, const posix_spawn_file_actions_t* actions,
                                         const posix_spawnattr_t* attributes, Strings argv, Strings envp) {
  return spawn(old_spawn.get(), preload_in, pid, path, actions, attributes, argv, envp);
}

extern "C" int cudatrace_old_posix_spawnp(pid_t* pid, const char* file, const posix_spawn_file_actions_t* actions,
                                          const posix_spawnattr_t* attributes, Strings argv, Strings envp) {
  return spawn(old_spawnp.get(), preload_on_path, pid, file, actions, attributes, argv, envp);
}

CUDATRACE_EXPORT int system(const char* command) { return with_shell_command(command, next_system.get()); }

CUDATRACE_EXPORT FILE* popen(const char* command, const char* modes) {
  return with_shell_command(command, [&](const char* line) { return next_popen.get()(line, modes); });
}

}  // namespace cudatrace::shim
