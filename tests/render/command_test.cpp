#include <fcntl.h>
#include <gtest/gtest.h>
#include <unistd.h>

#include <array>
#include <cstdlib>

#include "analyzer/cli/command_line.h"
#include "analyzer/support/error.h"
#include "analyzer/support/terminal.h"
#include "analyzer/support/text.h"
#include "tests/render/samples.h"

namespace cudatrace {
namespace {

using Words = std::vector<std::string>;

class CommandLine : public testing::Test {
 protected:
  int parse(const Words& words) {
    const Verb run{.name = "run",
                   .options = {{.names = "COMMAND", .target = &rest, .required = true, .takes_rest = true},
                               {.names = "-o,--output", .target = &output},
                               {.names = "--sync", .target = &sync}},
                   .run = [] { return 7; }};
    const Verb report{.name = "report",
                      .options = {{.names = "TRACE", .target = &rest}, {.names = "-o", .target = &output}},
                      .run = [] { return 8; }};
    return dispatch({run, report}, words);
  }

  std::string refusal(const Words& words) {
    try {
      return std::to_string(parse(words));
    } catch (const InputError& error) {
      return error.what();
    }
  }

  Words rest;
  std::string output;
  bool sync = false;
};

TEST_F(CommandLine, WordsAfterTheSeparatorArriveUntouched) {
  const Words command = {"",       "[a,b]", "[]",     "{}",  "--sync", "-o", "--",
                         "--help", "++",    "report", "a b", "\x01x",  "-1", ""};
  Words words = {"run", "-o", "out", "--"};
  words.insert(words.end(), command.begin(), command.end());
  EXPECT_EQ(parse(words), 7);
  EXPECT_EQ(rest, command);
  EXPECT_EQ(output, "out");
  EXPECT_FALSE(sync);
}

TEST_F(CommandLine, AProgramKeepsItsFlagsWithoutTheSeparator) {
  parse({"run", "--sync", "./app", "-o", "result"});
  EXPECT_EQ(rest, (Words{"./app", "-o", "result"}));
  EXPECT_EQ(output, "");
  EXPECT_TRUE(sync);
}

TEST_F(CommandLine, OtherVerbsTakeFlagsAnywhere) {
  EXPECT_EQ(parse({"report", "[x,y]", "-o", "[1,2]", "z"}), 8);
  EXPECT_EQ(rest, (Words{"[x,y]", "z"}));
  EXPECT_EQ(output, "[1,2]");
}

TEST_F(CommandLine, MistakesGetAHelpfulMessage) {
  EXPECT_PRED2(contains, refusal({"reprot"}), "Did you mean 'report'?");
  EXPECT_PRED2(contains, refusal({"./my app"}), "cudatrace run -- './my app'");
  EXPECT_PRED2(contains, refusal({"run", "--"}), "COMMAND is required. See: cudatrace run --help");
  EXPECT_PRED2(contains, refusal({"run", "-o", "--", "./app"}), "-o needs a value");
  EXPECT_PRED2(contains, refusal({"report", "--colour"}), "--colour");
}

TEST(ExplainVerb, ExitsTwoOnlyForWhatItCannotExplainOrWrite) {
  const std::string verb = shell_quote(CUDATRACE) + " explain ";
  EXPECT_PRED2(contains, run_shell(verb).output, "kernel-timeout");
  const ShellResult known = run_shell(verb + "out of memory");
  EXPECT_EQ(known.status, 0);
  EXPECT_TRUE(known.output.starts_with("2: CUDA_ERROR_OUT_OF_MEMORY")) << known.output;
  EXPECT_EQ(run_shell(verb + "nonsense 2>&1").status, 2);
  EXPECT_EQ(run_shell(verb + "209 2>&1 >/dev/full").status, 2);
}

class Terminal : public testing::Test {
 protected:
  void SetUp() override {
    ASSERT_GE(master, 0);
    ASSERT_EQ(unlockpt(master), 0);
    screen = fdopen(open(ptsname(master), O_WRONLY | O_NOCTTY), "w");
    setenv("TERM", "xterm", 1);
    unsetenv("NO_COLOR");
  }
  void TearDown() override { close(master); }

  std::string close_and_read() {
    std::fclose(screen);
    std::string shown;
    for (char letter = 0; read(master, &letter, 1) == 1;) shown += letter;
    return shown;
  }

  int master = posix_openpt(O_RDWR | O_NOCTTY);
  std::FILE* screen = nullptr;
};

TEST_F(Terminal, HasColourUnlessTheUserRefusesIt) {
  EXPECT_TRUE(use_colour(screen));
  setenv("NO_COLOR", "1", 1);
  EXPECT_FALSE(use_colour(screen));
  std::fclose(screen);
}

TEST_F(Terminal, ShowsProgressOnlyAfterTheDelayAndWipesIt) {
  ProgressBar("quick", 2, screen, std::chrono::hours(1)).advance();
  ProgressBar("slow", 2, screen, {}).advance();
  EXPECT_EQ(close_and_read(), "\r\x1b[Kslow [###############               ]  50%\r\x1b[K");
}

TEST(PlainFile, GetsNeitherColourNorProgress) {
  std::FILE* file = std::tmpfile();
  EXPECT_FALSE(use_colour(file));
  ProgressBar("slow", 2, file, {}).advance();
  EXPECT_EQ(std::ftell(file), 0);
  std::fclose(file);
}

}  // namespace
}  // namespace cudatrace
