#include "analyzer/model/failures/provenance.h"

#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"
#include "analyzer/symbols/roles.h"
#include "shim/format/arguments.h"

namespace cudatrace {
namespace {

// pybind11, nanobind and Cython all name the function that frees an object after CPython's slot, tp_dealloc.
bool frees_python_object(const Frame& frame) {
  if (frame.python) return frame.function == "__del__" || frame.function.ends_with(".__del__");
  const std::string name = bare_name(frame.function);
  return name.ends_with("_dealloc") || contains(name, "tp_dealloc");
}

std::optional<std::string_view> value_among(const std::vector<std::string_view>& entries, std::string_view name) {
  for (const std::string_view entry : entries) {
    if (entry.starts_with(name) && entry.substr(name.size()).starts_with('=')) return entry.substr(name.size() + 1);
  }
  return std::nullopt;
}

}  // namespace

Caller caller_at(const Process& process, Id stack) {
  const Stack frames = process.stack(stack);
  Caller caller;
  if (!frames.empty() && frames.front().role != FrameRole::program)
    caller = {Caller::Kind::library, component_of(frames.front())};
  for (const Frame& frame : frames) {
    const size_t tilde = frame.function.find("::~");
    if (tilde != std::string::npos && caller.kind != Caller::Kind::destructor)
      caller = {Caller::Kind::destructor, bare_name(frame.function.substr(0, tilde))};
    if (frees_python_object(frame))
      return {Caller::Kind::finalizer, caller.kind == Caller::Kind::destructor ? caller.name : ""};
    // Further out, a destructor only called code that somebody wrote to do this.
    if (frame.role == FrameRole::program) break;
  }
  return caller;
}

bool was_set_by_process(const Process& process, std::string_view variable, Time time) {
  const auto inherited = process.trace().records<format::InheritedEnvironment>();
  const std::optional<std::string_view> at_start =
      inherited.empty() ? process.variable(variable, 0)
                        : value_among(inherited.front().items.texts(ItemType::variable), variable);
  return at_start != process.variable(variable, time);
}

}  // namespace cudatrace
