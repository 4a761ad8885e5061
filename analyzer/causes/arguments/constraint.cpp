#include "analyzer/causes/arguments/constraint.h"

#include <ranges>

#include "analyzer/causes/argument_text.h"
#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/bounds.h"
#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"

namespace cudatrace::constraints {
namespace {

constexpr size_t kBreachesShown = 3;
constexpr uint64_t kSetSize = 64;

std::vector<Table>& added_tables() {
  static std::vector<Table> all;
  return all;
}

struct Breach {
  const Constraint* row;
  Cause cause;
  Value subject;
  Value bound;
};

bool is_in(uint64_t members, uint64_t number) { return number < kSetSize && (members >> number & 1) != 0; }

// Nothing when the trace cannot tell.
std::optional<bool> is_memory_in(const Pointee& pointee, uint64_t allowed) {
  using enum Pointee::State;
  if (pointee.is(unknown) || !pointee.certain || (pointee.is(live) && pointee.object == nullptr)) return std::nullopt;
  if (pointee.is(live)) return is_in(allowed, static_cast<uint64_t>(pointee.object->kind));
  return pointee.host_readable && is_in(allowed, static_cast<uint64_t>(kHost));
}

std::optional<bool> compare(const Attempt& attempt, uint64_t value, Relation relation, uint64_t bound) {
  switch (relation) {
    case equal_to:
      return value == bound;
    case other_than:
      return value != bound;
    case at_least:
      return value >= bound;
    case at_most:
      return value <= bound;
    case multiple_of:
      return bound != 0 ? std::optional(value % bound == 0) : std::nullopt;
    case one_of:
      return is_in(bound, value);
    case with_bits:
      return (value & bound) == bound;
    case memory_in:
      return is_memory_in(attempt.pointee(value), bound);
  }
  return std::nullopt;
}

// The first pair of values for which the test is known to give that answer.
std::optional<std::pair<Value, Value>> first_pair(const Attempt& attempt, const Test& test, bool answer) {
  const std::vector<Value> bounds = test.bound.values(attempt);
  const std::vector<Value> subjects = test.subject.values(attempt);
  const size_t fewer = std::min(subjects.size(), bounds.size());
  if (fewer == 0 || (fewer != 1 && bounds.size() != subjects.size())) return std::nullopt;
  for (size_t i = 0; i < std::max(subjects.size(), bounds.size()); ++i) {
    const Value& subject = subjects[i % subjects.size()];
    const Value& bound = bounds[i % bounds.size()];
    if (compare(attempt, subject.number, test.relation, bound.number) == answer) return {{subject, bound}};
  }
  return std::nullopt;
}

std::vector<Breach> breaches_of(const Attempt& attempt) {
  std::vector<Breach> breaches;
  const auto was_returned = [&](int code) { return attempt.failure().has_result(code); };
  const auto holds = [&](const Test& test) { return first_pair(attempt, test, true).has_value(); };
  for (const Table& table : tables()) {
    if (std::ranges::count(table.functions, function_stem(attempt.call().name())) == 0) continue;
    if (std::ranges::none_of(table.results, was_returned)) continue;
    for (const Constraint& row : table.rows) {
      const auto pair = std::ranges::all_of(row.when, holds) ? first_pair(attempt, row.test, false) : std::nullopt;
      if (pair) breaches.push_back({&row, *table.cause, pair->first, pair->second});
    }
  }
  return breaches;
}

// In the manner of `like`: as an address, or by its name in an enumeration.
std::string number_text(const Attempt& attempt, const Value& like, uint64_t number) {
  return like.argument != nullptr && !like.is_derived ? attempt.text_of(like.argument->column, number)
                                                      : std::to_string(number);
}

std::string alternatives(uint64_t members, const std::function<std::string(uint64_t)>& text_of) {
  std::vector<std::string> texts;
  for (uint64_t number = 0; number < kSetSize; ++number) {
    if (is_in(members, number)) texts.push_back(text_of(number));
  }
  if (texts.size() < 2) return joined(texts, "");
  const std::string last = texts.back();
  texts.pop_back();
  return fmt::format("{} or {}", joined(texts, ", "), last);
}

std::string demand(const Attempt& attempt, const Breach& breach) {
  const uint64_t bound = breach.bound.number;
  const auto as_subject = [&](uint64_t number) { return number_text(attempt, breach.subject, number); };
  const auto as_memory = [](uint64_t kind) {
    return std::string(kind == 0 ? "ordinary host memory" : object_noun(static_cast<ObjectKind>(kind)));
  };
  switch (breach.row->test.relation) {
    case equal_to:
      return "must be " + as_subject(bound);
    case other_than:
      return "is not allowed";
    case at_least:
      return fmt::format("must be at least {}", bound);
    case at_most:
      return fmt::format("must be at most {}", bound);
    case multiple_of:
      return fmt::format("must be a multiple of {}", bound);
    case one_of:
      return "must be " + alternatives(bound, as_subject);
    case with_bits:
      return fmt::format("must include the bits {:#x}", bound);
    case memory_in:
      return "must be " + alternatives(bound, as_memory);
  }
  return "";
}

std::string fault_text(const Attempt& attempt, const Breach& breach) {
  const Value& subject = breach.subject;
  return fmt::format("{} is {}", subject.label,
                     breach.row->test.relation == memory_in ? describe_pointee(attempt.pointee(subject.number))
                                                            : number_text(attempt, subject, subject.number));
}

void explain_breach(Diagnosis& found, const Attempt& attempt, const Breach& breach) {
  if (!breach.bound.label.empty())
    found.because("{} is {}.", number_text(attempt, breach.bound, breach.bound.number), breach.bound.label);
  for (const Test& test : breach.row->when) {
    const Value value = first_pair(attempt, test, true)->first;
    if (!value.label.empty())
      found.because("That applies because {} is {}.", value.label, number_text(attempt, value, value.number));
  }
  const Argument* source = breach.bound.is_derived ? breach.bound.argument : breach.subject.argument;
  if (source != nullptr && source->is_memory()) {
    add_history(found, attempt.process(), attempt.pointee(source->value));
  } else if (source != nullptr && source->object != nullptr) {
    add_moment(found, attempt.process(), fmt::format("{} was made", source->name), source->object->created);
  }
}

std::optional<Diagnosis> broken_constraint(const Attempt& attempt) {
  const std::vector<Breach> breaches = breaches_of(attempt);
  if (breaches.empty()) return std::nullopt;
  const Breach& first = breaches.front();
  const bool is_about_memory = first.row->test.relation == memory_in;
  const bool is_freed = is_about_memory && attempt.pointee(first.subject.number).is(Pointee::State::freed);
  Diagnosis found(is_freed ? kUseAfterFree : first.cause, Confidence::proven, "{} was refused: {}",
                  attempt.failure().name(), fault_text(attempt, first));
  if (is_about_memory) {
    found.because("It {}.", demand(attempt, first));
  } else {
    found.summary += ", which " + demand(attempt, first);
  }
  found.fact("argument", first.subject.label).fact("value", first.subject.number);
  explain_breach(found, attempt, first);
  found.fix(Audience::author, "{}", is_freed ? "free the memory only after its last use" : first.row->fix);
  for (const Breach& other : breaches | std::views::take(kBreachesShown) | std::views::drop(1))
    found.because("Also, {}, which {}.", fault_text(attempt, other), demand(attempt, other));
  show_members(found, attempt);
  if (const std::optional<Precedent> precedent = precedent_of(attempt); precedent && !precedent->differences.empty())
    show_precedent(found, attempt, {precedent->call, precedent->is_from_same_place, precedent->differences});
  return found;
}

std::vector<Value> constant_value(const Attempt& /*attempt*/, const Term& term) { return {{term.number}}; }

std::vector<Value> argument_values(const Attempt& attempt, const Term& term) {
  std::vector<Value> values;
  for (const Argument* argument : attempt.named(term.name))
    values.push_back({argument->value, argument->name, argument});
  return values;
}

std::vector<Value> argument_or_zero(const Attempt& attempt, const Term& term) {
  const std::vector<Value> values = argument_values(attempt, term);
  return {values.empty() ? Value{} : values.front()};
}

std::vector<Value> gpu_value(const Attempt& attempt, const Term& term) {
  const std::optional<uint64_t> number = gpu_attribute(attempt, term.name);
  // A size of 0 is one that the driver does not state.
  if (!number || (*number == 0 && term.name.starts_with("MAXIMUM"))) return {};
  return {{*number, fmt::format("this GPU's CU_DEVICE_ATTRIBUTE_{}", term.name)}};
}

std::vector<Value> made_values(const Attempt& attempt, const Term& term) {
  constexpr size_t kHandlesTraced = 16;
  const std::vector<const Argument*> handles = attempt.named(term.name);
  std::vector<Value> values;
  for (const Argument* handle : handles | std::views::take(kHandlesTraced)) {
    if (const std::optional<uint64_t> number = made_with(attempt, *handle, term.other))
      values.push_back(
          {*number, fmt::format("the value of {} with which {} was made", term.other, handle->name), handle, true});
  }
  return values;
}

// Memory of an unknown extent has room for anything, which keeps the elements of two arrays paired.
std::vector<Value> room_values(const Attempt& attempt, const Term& term) {
  std::vector<Value> values;
  for (const Argument* pointer : attempt.named(term.name)) {
    const Pointee pointee = attempt.pointee(pointer->value);
    const bool is_known = pointee.is(Pointee::State::live) && pointee.object != nullptr && pointee.size != 0;
    values.push_back({is_known ? excess(pointee.size, pointee.offset()) : ~uint64_t{0},
                      fmt::format("what is left of the memory at {}", pointer->name), pointer, true});
  }
  return values;
}

}  // namespace

Term::Term(uint64_t constant) : function(constant_value), number(constant) {}
Term::Term(const char* pattern) : function(argument_values), name(pattern) {}

Term or_zero(std::string_view pattern) { return {argument_or_zero, pattern}; }
Term gpu(std::string_view attribute) { return {gpu_value, attribute}; }
Term made(std::string_view handle, std::string_view column) { return {made_values, handle, column}; }
Term room_at(std::string_view pointer) { return {room_values, pointer}; }

uint64_t set(std::initializer_list<int> numbers) {
  uint64_t members = 0;
  for (const int number : numbers) members |= uint64_t{1} << number;
  return members;
}

uint64_t kinds(std::initializer_list<ObjectKind> allowed) {
  uint64_t members = 0;
  for (const ObjectKind kind : allowed) members |= set({static_cast<int>(kind)});
  return members;
}

Documented::Documented(std::vector<std::string_view> functions, const Cause& cause, std::vector<Constraint> rows,
                       std::vector<int> results) {
  added_tables().push_back({std::move(functions), &cause, std::move(rows), std::move(results)});
}

const std::vector<Table>& tables() { return added_tables(); }

}  // namespace cudatrace::constraints

namespace cudatrace {

// The program's own call comes second, since the driver's has the values that were really refused.
std::optional<Diagnosis> refused_by_the_book(const Failure& failure) {
  for (const Call* call : {failure.driver, failure.runtime}) {
    if (call == nullptr) continue;
    if (auto found = constraints::broken_constraint(Attempt(failure, *call))) return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
