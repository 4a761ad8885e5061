#include "analyzer/model/process/calls.h"

#include "analyzer/support/text.h"

namespace cudatrace {

bool starts_driver(const Call& call) { return call.effect() == Effect::init && !call.is(Trait::query); }

bool makes_context(const Call& call) {
  return call.effect() == Effect::device && call.info->kind == ObjectKind::context;
}

bool makes_own_context(const Call& call) { return makes_context(call) && call.info->column_of(Role::flags); }

bool ends_context(const Process& process, const Moment& moment) {
  const Function& function = process.trace().function(moment.function);
  return function.effect == Effect::release && function.kind == ObjectKind::context;
}

bool times_events(const Call& call) { return call.info->column_of(Role::end_event).has_value(); }

// Every other load makes a module or a library.
bool is_link_step(const Call& call) { return call.effect() == Effect::load && call.info->kind == ObjectKind{}; }

std::optional<std::string_view> looked_up_name(const Call& call) {
  if (call.effect() != Effect::lookup) return std::nullopt;
  return call.text(call.info->column_of(Role::variable) ? Role::variable : Role::name);
}

const Kernel* kernel_of(const Process& process, const Call& call) {
  return find_id(process.trace().kernels, call.kernel);
}

bool has_called(const Process& process, std::initializer_list<std::string_view> parts) {
  return process.count_calls([&](const Function& function) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(function.name, part); });
  }) != 0;
}

}  // namespace cudatrace
