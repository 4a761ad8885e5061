// Everything that the verbs do with a trace's bytes. Only InputError may come of it.
#pragma once

#include "analyzer/extract/recorded_files.h"
#include "analyzer/judge/diagnose.h"
#include "analyzer/render/call_list.h"
#include "analyzer/render/render.h"

namespace cudatrace {

// Returns whether the bytes were accepted as a trace.
inline bool exercise_trace(const std::string& bytes, Symbolizer& symbolizer) {
  try {
    const Report report = diagnose({trace_in_memory("fuzzed", bytes)}, symbolizer);
    for (const std::string& name : format_names()) render(report, parse_format(name), {.all = true});
    const Trace trace("fuzzed", bytes);
    for (const bool json : {false, true}) list_calls(trace, {.json_lines = json}, [](std::string_view) {});
    visit_recorded_files(trace, [](const std::string&, Bytes) {});
    return true;
  } catch (const InputError&) {
    return false;
  }
}

}  // namespace cudatrace
