#include "analyzer/model/failures/history.h"

#include <ranges>
#include <set>

#include "analyzer/model/process/attributes.h"
#include "analyzer/model/process/coverage.h"
#include "analyzer/support/saturating.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

// A search is made for each failure that is diagnosed, so these bound the time of a report.
constexpr size_t kCallsLookedBack = 50'000;
constexpr size_t kStacksCompared = 32;

// The newest comes first.
auto calls_before(const Attempt& attempt) {
  const std::span<const Call> calls = attempt.process().calls_between(0, excess(attempt.time(), 1));
  return calls.last(std::min(calls.size(), kCallsLookedBack)) | std::views::reverse;
}

bool carries(const Call& call, const Argument& argument, bool as_output) {
  const std::vector<Column>& columns = call.info->columns;
  for (size_t i = 0; i < columns.size() && call.succeeded(); ++i) {
    if (columns[i].is_output == as_output && columns[i].type == argument.column.type && call.word(i) == argument.value)
      return true;
  }
  return false;
}

Moment moment_of(const Call& call) { return {call.start, call.thread, call.stack, call.function, call.outer}; }

// A call ends the first handle that it takes. Any others say where or how.
bool ends(const Call& call, const Argument& argument) {
  if (call.effect() != Effect::release || !call.succeeded() || !call.name().ends_with("Destroy")) return false;
  return !call.info->columns.empty() && call.info->columns.front().type == argument.column.type &&
         call.word(0) == argument.value;
}

std::optional<StaleHandle> stale_in_calls(const Attempt& attempt, const Argument& argument) {
  const Call* maker = maker_of(attempt, argument);
  for (const Call& call : calls_before(attempt)) {
    if (maker == nullptr || &call == maker) break;
    if (ends(call, argument))
      return StaleHandle{.argument = &argument, .made = moment_of(*maker), .ended = moment_of(call)};
  }
  return std::nullopt;
}

std::optional<StaleHandle> stale_object(const Attempt& attempt, const Argument& argument, const Object& object) {
  const Process& process = attempt.process();
  if (is_alive(object, attempt.time())) return std::nullopt;
  // A capture's graph is in use before the call that shows it to the shim.
  if (object.kind == ObjectKind::graph && !process.objects().alive_of_kind(ObjectKind::capture, attempt.time()).empty())
    return std::nullopt;
  StaleHandle stale{.argument = &argument, .object = &object, .made = object.created, .ended = object.ended};
  stale.certain = Coverage(process).all_allocations() && !attempt.is_guess();
  for (const Call& call : calls_before(attempt)) {
    if (call.start <= object.ended.time) break;
    if (carries(call, argument, true)) return std::nullopt;
    // A call with a dead handle can succeed by luck, but it may also be a new object's.
    if (carries(call, argument, false)) stale.certain = false;
  }
  return stale;
}

std::optional<StaleHandle> stale_kernel(const Attempt& attempt, const Argument& argument) {
  const Kernel* kernel = attempt.failure().kernel();
  if (kernel == nullptr || kernel->handle != argument.value) return std::nullopt;
  const Object* holder = nullptr;
  for (const ObjectKind kind : {ObjectKind::module, ObjectKind::library}) {
    const Object* object = attempt.process().objects().latest(kind, kernel->module, kernel->time);
    if (object != nullptr && is_alive(*object, kernel->time)) holder = object;
  }
  std::optional<StaleHandle> stale = holder != nullptr ? stale_object(attempt, argument, *holder) : std::nullopt;
  if (stale) stale->kernel = kernel;
  return stale;
}

std::optional<StaleHandle> stale_argument(const Attempt& attempt, const Argument& argument) {
  if (argument.value == 0) return std::nullopt;
  if (&argument == attempt.with_role(Role::kernel)) return stale_kernel(attempt, argument);
  if (argument.column.object != ObjectKind{})
    return argument.object != nullptr ? stale_object(attempt, argument, *argument.object) : std::nullopt;
  // The handles of textures and surfaces are numbers.
  const bool may_be_handle = argument.is_handle() || argument.column.type.ends_with("Object");
  return may_be_handle && argument.index ? stale_in_calls(attempt, argument) : std::nullopt;
}

bool shares_an_object(const Attempt& attempt, const Call& call) {
  return std::ranges::any_of(attempt.arguments(), [&](const Argument& argument) {
    const bool is_setting = &argument == attempt.with_role(Role::attribute);
    const bool names_one = argument.value != 0 && (argument.is_handle() || argument.object != nullptr) &&
                           argument.column.object != ObjectKind::stream &&
                           argument.column.object != ObjectKind::context;
    return argument.index && (is_setting || names_one) && call.word(*argument.index) == argument.value;
  });
}

std::vector<Precedent::Difference> differences_from(const Attempt& attempt, const Call& earlier) {
  std::vector<Precedent::Difference> found;
  for (const Argument& argument : attempt.arguments()) {
    // The caller's own structs lie somewhere else each time.
    if (!argument.index || (argument.column.form == Function::kPointer && !argument.is_memory())) continue;
    const uint64_t before = earlier.word(*argument.index).value_or(0);
    if (before == argument.value) continue;
    found.push_back(
        {argument.name, attempt.text_of(argument.column, before), attempt.text_of(argument.column, argument.value)});
  }
  const Call& now = attempt.call();
  if (earlier.context != now.context && earlier.is_driver() && !attempt.crashed())
    found.push_back({"current context", fmt::format("{:#x}", earlier.context), fmt::format("{:#x}", now.context)});
  if (earlier.thread != now.thread)
    found.push_back({"thread", std::to_string(earlier.thread), std::to_string(now.thread)});
  return found;
}

bool changes_state(const Call& call) {
  using enum Effect;
  constexpr Effect kChanges[] = {device, configure, map, release, load, launch, capture, graph_edit, graph_launch};
  // A runtime's call stands for the driver's under it, but for a launch only the driver's names the kernel.
  const bool is_shown = call.effect() == launch ? call.is_driver() : call.parent == nullptr;
  return call.succeeded() && is_shown && (std::ranges::count(kChanges, call.effect()) != 0 || call.find(Role::value));
}

std::vector<const Call*> changes_since(const Attempt& attempt, const Call& earlier) {
  std::vector<const Call*> changes;
  std::set<std::pair<Id, Id>> seen;
  for (const Call& call : calls_before(attempt)) {
    if (call.start <= earlier.finish()) break;
    if (!changes_state(call) || !seen.emplace(call.function, call.kernel).second) continue;
    // A static runtime loads code under whichever call first needs it.
    const bool is_lazy = call.effect() == Effect::load && attempt.process().name_of(call) != call.name();
    if (!is_lazy) changes.push_back(&call);
  }
  std::ranges::reverse(changes);
  return changes;
}

}  // namespace

std::optional<StaleHandle> stale_handle(const Attempt& attempt) {
  for (const Argument& argument : attempt.arguments()) {
    if (auto stale = stale_argument(attempt, argument)) return stale;
  }
  return std::nullopt;
}

const Call* maker_of(const Attempt& attempt, const Argument& argument) {
  for (const Call& call : calls_before(attempt)) {
    if (carries(call, argument, true)) return &call;
  }
  return nullptr;
}

bool has_been_accepted(const Attempt& attempt, const Argument& argument) {
  return std::ranges::any_of(calls_before(attempt), [&](const Call& call) {
    return carries(call, argument, false) || carries(call, argument, true);
  });
}

bool has_worked_with(const Attempt& attempt, const Argument& argument) {
  return argument.index && std::ranges::any_of(calls_before(attempt), [&](const Call& call) {
           return call.function == attempt.call().function && call.succeeded() &&
                  call.word(*argument.index) == argument.value;
         });
}

std::optional<Precedent> precedent_of(const Attempt& attempt) {
  const Process& process = attempt.process();
  const Id stack = attempt.failure().stack;
  const auto line_of = [&](Id id) { return place_of(from_program(process.stacks().whole(id)), 1); };
  const std::string place = line_of(stack);
  std::set<Id> compared;
  Precedent found;
  for (const Call& call : calls_before(attempt)) {
    if (call.function != attempt.call().function || !call.succeeded()) continue;
    const bool is_new_stack = compared.size() < kStacksCompared && compared.insert(call.stack).second;
    found.is_from_same_place =
        !place.empty() && (call.stack == stack || (is_new_stack && line_of(call.stack) == place));
    if (found.is_from_same_place || (found.call == nullptr && shares_an_object(attempt, call))) found.call = &call;
    if (found.is_from_same_place) break;
  }
  if (found.call == nullptr) return std::nullopt;
  found.differences = differences_from(attempt, *found.call);
  found.since = changes_since(attempt, *found.call);
  return found;
}

}  // namespace cudatrace
