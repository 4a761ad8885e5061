// confine FILTER COMMAND...: runs the command under a seccomp filter.
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <string.h>
#include <sys/prctl.h>
#include <unistd.h>

#include "analyzer/attach/shim_system_calls.h"
#include "tests/arch/machine.h"
#include "tests/attach/program.h"

#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define ON(name, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_##name, 0, 1), RETURN(action),
#define ALLOW(name) ON(name, SECCOMP_RET_ALLOW)
#define INSTALL(otherwise, ...)                                                                          \
  do {                                                                                                   \
    struct sock_filter steps[] = {BPF_STMT(BPF_LD | BPF_W | BPF_ABS, 0), __VA_ARGS__ RETURN(otherwise)}; \
    const struct sock_fprog program = {sizeof steps / sizeof *steps, steps};                             \
    REQUIRE(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program) == 0);                                  \
  } while (false)

int main(int argc, char** argv) {
  REQUIRE(argc > 2 && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0);
  const char* filter = argv[1];
  if (strcmp(filter, "kill") == 0) INSTALL(SECCOMP_RET_ALLOW, ON(fallocate, SECCOMP_RET_KILL));
  if (strcmp(filter, "trap") == 0) INSTALL(SECCOMP_RET_ALLOW, ON(mincore, SECCOMP_RET_TRAP));
  if (strcmp(filter, "no_restart") == 0) INSTALL(SECCOMP_RET_ALLOW, ON(restart_syscall, SECCOMP_RET_KILL));
  if (strcmp(filter, "container") == 0) {
    INSTALL(SECCOMP_RET_ALLOW,
            ON(syslog, SECCOMP_RET_ERRNO | EPERM) ON(clone3, SECCOMP_RET_ERRNO | ENOSYS) ON(reboot, SECCOMP_RET_KILL));
  }
  if (strcmp(filter, "least") == 0) {
    INSTALL(SECCOMP_RET_TRAP, CUDATRACE_SHIM_SYSTEM_CALLS(ALLOW) ALLOW(execve) CALLS_OF_THE_LOADER(ALLOW));
  }
  execvp(argv[2], argv + 2);
  return 127;
}
