#include <ranges>

#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/rule.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kIpcHandleOfOwnProcess = add_cause({
    .id = "ipc-handle-of-own-process",
    .family = kArgumentFamily,
    .title = "An IPC handle was opened in the process that exported it",
    .meaning = "Only another process can open it. This happens when two ranks are threads of one process, or when a "
               "rank opens every handle of a list that includes its own.",
    .symptoms = "\"invalid device context\" (201) from cudaIpcOpenMemHandle or cudaIpcOpenEventHandle.",
    .evidence = "A live context was current, and the same process had exported a handle. The trace does not hold the "
                "handle itself, so only the driver's log proves it.",
    .remedy = "Use the original pointer or event within the process.",
    .codes = {"CUDA_ERROR_INVALID_CONTEXT"},
});

std::optional<Diagnosis> ipc_handle_of_own_process(const Failure& failure) {
  constexpr std::string_view kOpen = "IpcOpen";
  const Process& process = *failure.process;
  const std::string_view stem = function_stem(failure.innermost().name());
  if (!stem.starts_with(kOpen) || !failure.has_result(result::kInvalidContext) ||
      process.objects().alive(ObjectKind::context, failure.context, failure.time) == nullptr) {
    return std::nullopt;
  }
  const std::string exporter = fmt::format("cuIpcGet{}", stem.substr(kOpen.size()));
  const auto earlier = process.calls_between(0, failure.time) | std::views::reverse;
  const auto exported =
      std::ranges::find_if(earlier, [&](const Call& call) { return call.succeeded() && call.name() == exporter; });
  if (exported == earlier.end()) return std::nullopt;
  const bool driver_agrees =
      std::ranges::any_of(failure.log_lines(), [](std::string_view line) { return contains(line, "locally created"); });
  Diagnosis found(kIpcHandleOfOwnProcess, driver_agrees ? Confidence::proven : Confidence::likely,
                  "{} was given a handle that this very process had exported", failure.name());
  found.because("Its last export was by {}", process.name_of(*exported)).stack = process.stack(exported->stack);
  found.fix(Audience::author,
            "send the exporter's pid with the handle, and use the original when it is this process's");
  return found;
}

}  // namespace cudatrace
