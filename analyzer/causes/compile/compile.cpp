#include "analyzer/causes/compile/compile.h"

#include "analyzer/causes/code/compiler_errors.h"

namespace cudatrace {

std::string compiler_label(const CompilerRun& run) {
  return run.version.known() ? fmt::format("{} {}", run.tool, to_string(run.version)) : run.tool;
}

// The causes that a compiler shares with the one inside the driver.
std::optional<Diagnosis> bad_device_code(const CompilerRun& run) {
  if (auto found = feature_above_target(run.refusal)) return found;
  if (auto found = unresolved_symbol(run.refusal)) return found;
  const auto& errors = run.refusal.errors;
  if (!errors.empty() && errors.front().is_in_ptx && !errors.front().newest_ptx) return invalid_ptx(run.refusal);
  return std::nullopt;
}

std::optional<Diagnosis> compiler_library_failed(const Failure& failure) {
  const std::optional<CompilerRun> run = failed_compilation(failure);
  return run ? std::optional(why_compilation_failed(*run)) : std::nullopt;
}

std::optional<Diagnosis> compiler_process_failed(const Failure& failure) {
  const std::optional<CompilerRun> failed = failed_compilation(*failure.process);
  if (!failed) return {};
  const CompilerRun& run = *failed;
  Diagnosis found = why_compilation_failed(run);
  found.call = fmt::format("{} -> exit status {}", run.tool, run.result);
  found.owner = run.path;
  // Its inputs are often temporary files, with another name in each process.
  found.subject = run.refusal.errors.empty() ? run.tool : run.refusal.errors.front().text;
  return found;
}

}  // namespace cudatrace
