// Runs real child processes in a temporary folder: on the fake machine, with or without the real shim.
#pragma once

#include <sys/types.h>

#include <chrono>
#include <functional>
#include <map>
#include <string>
#include <vector>

#include "tests/support/diagnosis.h"

namespace cudatrace::test {

using Words = std::vector<std::string>;
using Variables = std::map<std::string, std::string>;

// A path in the build folder, such as "bin/cudatrace". $BUILD may name another processor's build.
std::string built(const std::string& relative_path);
std::string shim_path();
Words scenario(const std::string& family, const std::string& name);

std::string read_text(const std::string& path);  // empty when there is no such file

// Polls until the condition holds. False after 30 seconds.
bool eventually(const std::function<bool()>& condition);

struct Outcome {
  int status = 0;  // as a shell gives it: 128 + N after signal N
  int signal = 0;
  std::string out;
  std::string err;

  bool operator==(const Outcome&) const = default;
};
std::ostream& operator<<(std::ostream& stream, const Outcome& outcome);

// Leads a process group of its own, which is killed when this goes away.
class Child {
 public:
  Child(const Words& command, const std::string& folder, const Variables& variables);
  Child(const Child&) = delete;
  Child& operator=(const Child&) = delete;
  ~Child();

  [[nodiscard]] pid_t pid() const { return pid_; }
  [[nodiscard]] bool prints(const std::string& text) const;  // waits for it, on stdout

  // Fails the test when the time runs out.
  Outcome wait(std::chrono::seconds timeout = std::chrono::seconds(60));

 private:
  pid_t pid_ = 0;
  bool reaped_ = false;
  std::string output_stem_;
};

class Sandbox {
 public:
  explicit Sandbox(Variables initial = {});
  Sandbox(std::initializer_list<Variables::value_type> initial) : Sandbox(Variables(initial)) {}
  Sandbox(const Sandbox&) = delete;
  Sandbox& operator=(const Sandbox&) = delete;
  ~Sandbox();  // keeps the folder when the test has failed

  // For every child. CUDATRACE_OUTPUT starts as path("trace") and CUDATRACE_QUIET as 1. The value kUnset removes one.
  Variables variables;
  static constexpr const char* kUnset = "<unset>";

  [[nodiscard]] std::string path(const std::string& name = "") const;         // in the children's working folder
  std::string write(const std::string& name, const std::string& text) const;  // returns the path; may be run

  Outcome trace(const Words& command) const { return start(traced(command)).wait(); }
  Outcome run_untraced(const Words& command) const { return start(on_fake_gpu(command)).wait(); }
  Outcome run_plain(const Words& command) const { return start(command).wait(); }  // with neither shim nor fakes
  Outcome cudatrace(Words arguments) const;

  static Words on_fake_gpu(Words command);
  static Words traced(Words command);
  [[nodiscard]] Child start(const Words& command) const;

  [[nodiscard]] Words trace_files(const std::string& folder = "trace") const;
  [[nodiscard]] Diagnosis diagnose(const std::string& trace = "trace") const;

 private:
  std::string root_;
};

}  // namespace cudatrace::test
