#include <elf.h>

#include <filesystem>

#include "tests/arch/machine.h"
#include "tests/guest/guest_test.h"

namespace cudatrace::test {
namespace {

class Launchers : public ShimTest {
 protected:
  void SetUp() override {
    box.variables["CUDATRACE_PERSIST"] = "1";
    box.variables["LD_PRELOAD"] = shim_path();
  }

  // It shows the environment that it was started with, and whether the shim came with it.
  std::string probe() const {
    return box.write("probe",
                     "#!/bin/sh\necho \"$# $1 kept=$KEPT\"\n/usr/bin/env\n"
                     "/bin/grep -q libcudatrace /proc/$$/maps && echo has-shim\nexit 7\n");
  }

  static std::vector<std::string_view> lines_starting(const std::string& text, std::string_view prefix) {
    std::vector<std::string_view> lines = split(text, '\n');
    std::erase_if(lines, [&](std::string_view line) { return !line.starts_with(prefix); });
    return lines;
  }

  std::string preloads_after(Words command) const {
    command.emplace_back("/usr/bin/env");
    const Outcome outcome = box.run_plain(command);
    EXPECT_EQ(outcome.err, "");
    std::string all;
    for (const std::string_view line : lines_starting(outcome.out, "LD_PRELOAD=")) all += line;
    return all;
  }

  const std::string launcher = built("tests/guest/launcher");
  const Words ways = {"execv",  "execvp", "execve", "execvpe",     "fexecve",      "execl",  "execlp",
                      "execle", "vfork",  "signal", "posix_spawn", "posix_spawnp", "system", "popen"};
};

TEST_F(Launchers, EveryWayOfStartingAProgramRestoresTheShim) {
  for (const std::string& way : ways) {
    const Outcome outcome = box.run_plain({launcher, way, probe()});
    EXPECT_EQ(outcome.status, 7) << way << outcome;
    EXPECT_EQ(outcome.err, "") << way;
    EXPECT_TRUE(outcome.out.starts_with("1 it's kept=1\n") && contains(outcome.out, "has-shim")) << way << outcome;
    EXPECT_TRUE(contains(outcome.out, "CUDATRACE_OUTPUT=" + box.path("trace") + "\n")) << way << outcome;
    EXPECT_TRUE(contains(outcome.out, "LD_PRELOAD=" + shim_path() + "\n")) << way << outcome;
  }
}

TEST_F(Launchers, WithoutPersistNothingChanges) {
  box.variables["CUDATRACE_PERSIST"] = Sandbox::kUnset;
  for (const std::string& way : ways) {
    const Outcome outcome = box.run_plain({launcher, way, probe()});
    EXPECT_EQ(outcome.status, 7) << way << outcome;
    EXPECT_EQ(outcome, box.run_plain({"env", "-u", "LD_PRELOAD", launcher, way, probe()})) << way;
  }
}

TEST_F(Launchers, AMissingProgramFailsAsItWouldUntraced) {
  for (const std::string& way : ways) {
    EXPECT_EQ(box.run_plain({launcher, way, "absent"}),
              box.run_plain({"env", "-i", "CUDATRACE_PERSIST=0", launcher, way, "absent"}))
        << way;
  }
}

TEST_F(Launchers, TheShimGoesLastAndOnlyOnce) {
  const std::string alone = "LD_PRELOAD=" + shim_path();
  const std::string last = "LD_PRELOAD=libm.so.6:" + shim_path();
  EXPECT_EQ(preloads_after({"env", "LD_PRELOAD=libm.so.6", "env", "env"}), last);
  EXPECT_EQ(preloads_after({"sh", "-c", "LD_PRELOAD= exec \"$0\""}), alone);
  EXPECT_EQ(preloads_after({"env", "-u", "CUDATRACE_OUTPUT"}), alone);
  EXPECT_EQ(preloads_after({"env", "-i", "env", "-i"}), alone);
}

TEST_F(Launchers, AProgramsOwnSettingsAreKept) {
  const Outcome outcome = box.run_plain({"env", "-i", "CUDATRACE_OUTPUT=mine", "/usr/bin/env"});
  EXPECT_EQ(lines_starting(outcome.out, "CUDATRACE_OUTPUT="), std::vector<std::string_view>{"CUDATRACE_OUTPUT=mine"});
  EXPECT_EQ(box.run_plain({"env", "-i", "CUDATRACE_PERSIST=0", "/usr/bin/env"}).out, "CUDATRACE_PERSIST=0\n");
}

TEST_F(Launchers, AStaticProgramIsLeftAlone) {
  const std::string program = built("tests/guest/static_launcher");
  EXPECT_EQ(box.run_plain({launcher, "execve", program}).out, "KEPT=1\n");
  EXPECT_EQ(box.run_plain({"env", "-i", box.write("script", "#! " + program + "\n")}).out, "");
}

TEST_F(Launchers, AMuslProgramGetsTheOtherPreloadsAlone) {
  std::filesystem::create_symlink(GLIBC_LOADER, box.path("ld-musl-x86_64.so.1"));
  const std::string program = built("tests/guest/musl_launcher");
  const auto preloads_of = [&](const Words& command) {
    const Outcome outcome = box.run_plain(command);
    EXPECT_TRUE(contains(outcome.out, "PATH=")) << outcome;
    const auto lines = lines_starting(outcome.out, "LD_PRELOAD=");
    return std::string(lines.empty() ? "" : lines[0]);
  };
  box.variables["CUDATRACE_PERSIST"] = Sandbox::kUnset;
  EXPECT_EQ(preloads_of({"env", program}), "");
  EXPECT_EQ(preloads_of({"sh", "-c", box.write("script", "#!" + program + "\n")}), "");
  box.variables["LD_PRELOAD"] = "libm.so.6 " + shim_path() + ":libdl.so.2";
  EXPECT_EQ(preloads_of({"env", program}), "LD_PRELOAD=libm.so.6:libdl.so.2");
  box.variables["LD_PRELOAD"] = Sandbox::kUnset;
  EXPECT_EQ(preloads_of({built("bin/cudatrace"), "run", "--", program}), "");
}

// Nothing here can run it, so execvp hands it to the shell, which reads on past the header.
TEST_F(Launchers, AProgramForAnotherMachineIsLeftAlone) {
  const auto environment_of = [&](const std::string& header) {
    const std::string program = box.write("foreign", header + " 2>/dev/null\n/usr/bin/env\n");
    return box.run_plain({"env", "-i", program}).out + box.run_plain({"env", program}).out;
  };
  EXPECT_TRUE(contains(environment_of("no-header"), "LD_PRELOAD"));
  const std::string environment = environment_of(std::string(ELFMAG) + char{ELFCLASS32} + std::string(64, 'x'));
  EXPECT_FALSE(contains(environment, "LD_PRELOAD")) << environment;
}

TEST_F(Launchers, AShimThatHasGoneIsNotPutBack) {
  const std::string copy = box.write("libcudatrace.so", read_text(shim_path()));
  box.variables["LD_PRELOAD"] = copy;
  EXPECT_EQ(preloads_after({"sh", "-c", "rm libcudatrace.so; unset LD_PRELOAD; exec \"$0\""}), "");
}

TEST_F(Launchers, AnExecEndsTheTraceUnlessItFails) {
  if (pythons().empty()) GTEST_SKIP() << "no Python was found";
  box.variables["LD_PRELOAD"] = Sandbox::kUnset;
  const auto end_after_exec = [&](const std::string& program) {
    box.run_plain({"rm", "-rf", "trace"});
    const char* script =
        "import ctypes, os, sys\nctypes.CDLL('libcuda.so.1').cuInit(0)\n"
        "try: os.execv(sys.argv[1], ['x'])\nexcept OSError: os.kill(os.getpid(), 9)";
    box.trace({pythons().back(), "-S", "-c", script, program});
    return only_trace().status.end;
  };
  EXPECT_EQ(end_after_exec("/bin/true"), format::End::replaced);
  EXPECT_EQ(end_after_exec("/absent"), format::End::unknown);
}

}  // namespace
}  // namespace cudatrace::test
