#include "analyzer/render/call_list.h"

#include <fmt/core.h>

#include <nlohmann/json.hpp>

#include "analyzer/support/text.h"
#include "analyzer/trace/call_text.h"

namespace cudatrace {
namespace {

using CallJson = nlohmann::ordered_json;
using LinePrinter = std::function<void(std::string_view)>;

CallJson argument_json(const Argument& argument) {
  if (argument.column.form == Function::kSigned) return static_cast<int64_t>(argument.value);
  return argument.column.form == Function::kUnsigned ? CallJson(argument.value) : CallJson(argument.text);
}

std::string call_json(const Trace& trace, const Call& call) {
  CallJson arguments = CallJson::object();
  for (const Argument& argument : decode_arguments(trace, call)) arguments[argument.name] = argument_json(argument);
  const std::string_view outer = call.parent != nullptr ? call.parent->name() : trace.function(call.outer).name;
  const CallJson json = {{"host", trace.process.host},
                         {"pid", trace.process.pid},
                         {"thread", call.thread},
                         {"time_ns", trace.process.wall_time_ns + (call.start - trace.process.time)},
                         {"duration_ns", call.end != 0 ? CallJson(call.finish() - call.start) : CallJson()},
                         {"function", call.name()},
                         {"symbol", call.info->symbol},
                         {"outer", outer.empty() ? CallJson() : CallJson(outer)},
                         {"arguments", arguments},
                         {"result", call.result},
                         {"result_name", result_name(trace, call)},
                         {"captured", call.has(Call::kCaptured)}};
  return json.dump(-1, ' ', true, CallJson::error_handler_t::replace);
}

std::string line_start(const Trace& trace, Time time, uint32_t thread) {
  const double seconds = static_cast<double>(static_cast<int64_t>(time - trace.process.time)) / 1e9;
  return fmt::format("{:11.6f} {:>7}", seconds, thread);
}

// Calls, with the driver's log lines and the ring's gaps in their places.
void list_as_text(const Trace& trace, bool failures_only, const LinePrinter& print) {
  const std::vector<std::string> command(trace.process.arguments.begin(), trace.process.arguments.end());
  print(printable(fmt::format("# pid {} on {}: {}", trace.process.pid, trace.process.host, joined(command, " "))));
  std::vector<Gap> gaps = trace.gaps;
  std::ranges::sort(gaps, {}, &Gap::to);
  auto gap = gaps.begin();
  auto log = trace.driver_logs.begin();
  const auto catch_up = [&](Time time) {
    for (; log != trace.driver_logs.end() && log->time < time; ++log) {
      print(
          printable(fmt::format("{}     # driver: {}", line_start(trace, log->time, log->thread), trimmed(log->text))));
    }
    for (; gap != gaps.end() && gap->to <= time; ++gap) print("# some calls before the next one were overwritten");
  };
  for (const Call& call : trace.calls) {
    if (failures_only && !call.failed()) continue;
    catch_up(call.start);
    const std::string_view indent = call.parent != nullptr || call.outer != 0 ? "  " : "";
    print(
        printable(fmt::format("{} {}{}", line_start(trace, call.start, call.thread), indent, call_line(trace, call))));
  }
  catch_up(~Time{0});
  if (trace.status.end == format::End::exited) print(fmt::format("# exited with {}", trace.status.code));
  if (trace.status.end == format::End::signalled) print(fmt::format("# killed by signal {}", trace.status.code));
}

}  // namespace

void list_calls(const Trace& trace, const CallListOptions& options, const LinePrinter& print) {
  if (!options.json_lines) return list_as_text(trace, options.failures_only, print);
  for (const Call& call : trace.calls) {
    if (call.failed() || !options.failures_only) print(call_json(trace, call));
  }
}

}  // namespace cudatrace
