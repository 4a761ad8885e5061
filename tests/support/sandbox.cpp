#include "tests/support/sandbox.h"

#include <fcntl.h>
#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <iterator>

namespace cudatrace::test {
namespace {

namespace fs = std::filesystem;

bool holds_within(std::chrono::seconds timeout, const std::function<bool()>& condition) {
  const auto deadline = std::chrono::steady_clock::now() + timeout;
  while (!condition()) {
    if (std::chrono::steady_clock::now() > deadline) return false;
    usleep(1000);
  }
  return true;
}

// Nothing that would steer the product or the fakes comes from whoever runs the tests.
Words child_environment(Variables variables) {
  for (char** entry = environ; *entry != nullptr; ++entry) {
    const std::string setting = *entry;
    const size_t equals = setting.find('=');
    const bool steers = setting.starts_with("CUDA") || setting.starts_with("FAKE_") || setting.starts_with("LD_");
    if (!steers) variables.emplace(setting.substr(0, equals), setting.substr(equals + 1));
  }
  Words settings;
  for (const auto& [name, value] : variables) {
    if (value != Sandbox::kUnset) settings.push_back(name + "=" + value);
  }
  return settings;
}

std::vector<char*> c_strings(const Words& words) {
  std::vector<char*> pointers;
  for (const std::string& word : words) pointers.push_back(const_cast<char*>(word.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

void redirect_stream(int descriptor, const std::string& path, int flags) {
  const int opened = open(path.c_str(), flags | O_CLOEXEC, 0600);
  dup2(opened, descriptor);
}

}  // namespace

std::string built(const std::string& relative_path) {
  const char* other = std::getenv("BUILD");
  return std::string(other != nullptr ? other : CUDATRACE_BUILD_FOLDER) + "/" + relative_path;
}

std::string shim_path() { return built("lib/libcudatrace.so"); }
Words scenario(const std::string& family, const std::string& name) { return {built("scenarios/bin/" + family), name}; }

std::string read_text(const std::string& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

bool eventually(const std::function<bool()>& condition) { return holds_within(std::chrono::seconds(30), condition); }

std::ostream& operator<<(std::ostream& stream, const Outcome& outcome) {
  return stream << "exit " << outcome.status << "\nstdout: " << outcome.out << "\nstderr: " << outcome.err;
}

Child::Child(const Words& command, const std::string& folder, const Variables& variables) {
  static int children = 0;
  output_stem_ = folder + "/../child" + std::to_string(++children);
  const Words settings = child_environment(variables);
  pid_ = fork();
  if (pid_ != 0) return;
  setsid();
  for (const int signal : {SIGINT, SIGQUIT, SIGHUP, SIGPIPE}) std::signal(signal, SIG_DFL);
  const rlimit no_core_files{0, RLIM_INFINITY};
  setrlimit(RLIMIT_CORE, &no_core_files);
  redirect_stream(STDIN_FILENO, "/dev/null", O_RDONLY);
  redirect_stream(STDOUT_FILENO, output_stem_ + ".out", O_WRONLY | O_CREAT | O_APPEND);
  redirect_stream(STDERR_FILENO, output_stem_ + ".err", O_WRONLY | O_CREAT | O_APPEND);
  if (chdir(folder.c_str()) == 0) execvpe(command[0].c_str(), c_strings(command).data(), c_strings(settings).data());
  std::perror(command[0].c_str());
  _exit(127);
}

Child::~Child() {
  if (reaped_) return;
  kill(-pid_, SIGKILL);
  kill(pid_, SIGKILL);
  waitpid(pid_, nullptr, 0);
}

bool Child::prints(const std::string& text) const {
  return eventually([&] { return read_text(output_stem_ + ".out").find(text) != std::string::npos; });
}

Outcome Child::wait(std::chrono::seconds timeout) {
  int status = 0;
  reaped_ = holds_within(timeout, [&] { return waitpid(pid_, &status, WNOHANG) == pid_; });
  Outcome outcome{.status = -1, .out = read_text(output_stem_ + ".out"), .err = read_text(output_stem_ + ".err")};
  EXPECT_TRUE(reaped_) << "the child did not end in time\n" << outcome;
  if (reaped_ && WIFSIGNALED(status)) outcome.signal = WTERMSIG(status);
  if (reaped_) outcome.status = outcome.signal != 0 ? 128 + outcome.signal : WEXITSTATUS(status);
  return outcome;
}

Sandbox::Sandbox(Variables initial) : variables(std::move(initial)) {
  root_ = fs::canonical(fs::temp_directory_path()) / "cudatrace-test-XXXXXX";
  if (mkdtemp(root_.data()) == nullptr) throw std::runtime_error("cannot make " + root_);
  fs::create_directory(path());
  variables.insert({{"CUDATRACE_OUTPUT", path("trace")},
                    {"CUDATRACE_QUIET", "1"},
                    {"FAKE_HOST_ROOT", root_ + "/host"},
                    {"TMPDIR", root_}});
}

Sandbox::~Sandbox() {
  std::error_code ignored;
  if (!testing::Test::HasFailure()) fs::remove_all(root_, ignored);
  if (testing::Test::HasFailure()) std::cerr << "kept " << root_ << "\n";
}

std::string Sandbox::path(const std::string& name) const { return root_ + "/work" + (name.empty() ? "" : "/" + name); }

std::string Sandbox::write(const std::string& name, const std::string& text) const {
  fs::create_directories(fs::path(path(name)).parent_path());
  std::ofstream(path(name), std::ios::binary) << text;
  fs::permissions(path(name), fs::perms::owner_all);
  return path(name);
}

Words Sandbox::on_fake_gpu(Words command) {
  command.insert(command.begin(), built("fake/fake_gpu"));
  return command;
}

Words Sandbox::traced(Words command) {
  command.insert(command.begin(), {"--preload", shim_path()});
  return on_fake_gpu(std::move(command));
}

Child Sandbox::start(const Words& command) const { return {command, path(), variables}; }

Outcome Sandbox::cudatrace(Words arguments) const {
  arguments.insert(arguments.begin(), built("bin/cudatrace"));
  return run_plain(arguments);
}

Words Sandbox::trace_files(const std::string& folder) const {
  Words files;
  std::error_code missing;
  for (const fs::directory_entry& entry : fs::recursive_directory_iterator(fs::path(path()) / folder, missing)) {
    if (entry.path().extension() == ".cudatrace") files.push_back(entry.path());
  }
  std::ranges::sort(files);
  return files;
}

Diagnosis Sandbox::diagnose(const std::string& trace) const {
  const Outcome report = cudatrace({"report", "--format", "json", trace});
  EXPECT_TRUE(report.status == 0 || report.status == 1) << report;
  return Diagnosis(report.out);
}

}  // namespace cudatrace::test
