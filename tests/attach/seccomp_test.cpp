#include "analyzer/attach/seccomp.h"

#include <gtest/gtest.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstddef>
#include <random>
#include <vector>

namespace cudatrace {
namespace {

constexpr std::array<uint32_t, 3> kHarmlessCalls{SYS_getuid, SYS_getgid, SYS_getppid};

std::vector<sock_filter> random_filter(std::mt19937& random, bool reads_argument) {
  constexpr uint8_t kSteps = 8;
  const auto one_of = [&](std::vector<uint32_t> choices) { return choices[random() % choices.size()]; };
  std::vector<sock_filter> program{BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(seccomp_data, nr)),
                                   BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_exit_group, kSteps, 0)};
  for (uint8_t left = kSteps; left > 0; --left) {
    const uint32_t value = kHarmlessCalls[random() % kHarmlessCalls.size()];
    const auto code = static_cast<uint16_t>(BPF_JMP | BPF_K | one_of({BPF_JEQ, BPF_JGT, BPF_JGE, BPF_JSET}));
    const uint32_t field = reads_argument ? one_of({0, offsetof(seccomp_data, args)}) : 0;
    const std::array<sock_filter, 5> steps{
        {{code, static_cast<uint8_t>(random() % left), static_cast<uint8_t>(random() % left), value},
         {code, 0, static_cast<uint8_t>(random() % left), value},
         BPF_STMT(BPF_LD | BPF_W | BPF_ABS, field),
         BPF_STMT(BPF_ALU | BPF_AND | BPF_K, value),
         BPF_STMT(BPF_RET | BPF_K, one_of({SECCOMP_RET_KILL, SECCOMP_RET_TRAP, SECCOMP_RET_ERRNO | 1, 0x12340000}))}};
    program.push_back(steps[random() % steps.size()]);
  }
  program.push_back(BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW));
  return program;
}

bool kernel_kills(std::vector<sock_filter> steps, long call, long argument) {
  const pid_t child = fork();
  if (child == 0) {
    const sock_fprog program{static_cast<uint16_t>(steps.size()), steps.data()};
    prctl(PR_SET_DUMPABLE, 0);
    prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    const int refused = prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
    syscall(call, argument);
    syscall(SYS_exit_group, refused);
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_TRUE(WIFSIGNALED(status) || status == 0);
  return WIFSIGNALED(status);
}

TEST(Seccomp, AFilterIsJudgedAsTheKernelRunsIt) {
  int killed = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    std::mt19937 random(seed);
    const bool reads_argument = seed % 2 != 0;
    const std::vector<sock_filter> program = random_filter(random, reads_argument);
    const long call = kHarmlessCalls[seed % kHarmlessCalls.size()];
    const bool kills = kernel_kills(program, call, static_cast<long>(random() % 256));
    killed += kills ? 1 : 0;
    if (kills || !reads_argument) {
      EXPECT_EQ(seccomp::may_kill(program, call), kills) << "seed " << seed;
    }
  }
  EXPECT_GT(killed, 20);
  EXPECT_LT(killed, 180);
}

}  // namespace
}  // namespace cudatrace
