// The words in which a table says what CUDA's documentation demands of a function's arguments. A row reads as its
// sentence: {"pitchInBytes", multiple_of, gpu("TEXTURE_PITCH_ALIGNMENT")}. docs/arguments.md says how to add one.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/model/failures/attempt.h"
#include "analyzer/model/process/attributes.h"
#include "analyzer/report/cause.h"

namespace cudatrace::constraints {

struct Value {
  uint64_t number = 0;
  std::string label;                   // "boxDim[1]", "this GPU's CU_DEVICE_ATTRIBUTE_..."; empty for a constant
  const Argument* argument = nullptr;  // that it is, or was worked out from
  bool is_derived = false;             // so the argument's type says nothing of how to print it
};

// One side of a test. It has a value for each argument that it names, and none when the trace cannot tell.
struct Term {
  using Function = std::vector<Value> (*)(const Attempt&, const Term&);

  // NOLINTBEGIN(google-explicit-constructor): A table writes a number or an argument's name as it is.
  Term(int constant) : Term(static_cast<uint64_t>(constant)) {}
  Term(uint64_t constant);
  Term(const char* pattern);  // as Attempt::named takes it
  // NOLINTEND(google-explicit-constructor)
  Term(Function computed, std::string_view of = {}, std::string_view with = {})
      : function(computed), name(of), other(with) {}

  std::vector<Value> values(const Attempt& attempt) const { return function(attempt, *this); }

  Function function;
  std::string_view name;
  std::string_view other;
  uint64_t number = 0;
};

// The first argument of that name, or 0 when the function has none.
Term or_zero(std::string_view pattern);
// A device attribute, by its name after CU_DEVICE_ATTRIBUTE_.
Term gpu(std::string_view attribute);
// The argument `column` of the call that made the handle.
Term made(std::string_view handle, std::string_view column);
// The bytes from a pointer to the end of the live memory that it points into.
Term room_at(std::string_view pointer);

// A set of numbers below 64, for one_of.
uint64_t set(std::initializer_list<int> numbers);
// A set of kinds, for memory_in. kHost stands for ordinary memory of the process.
inline constexpr ObjectKind kHost{};
uint64_t kinds(std::initializer_list<ObjectKind> allowed);

enum Relation : uint8_t { equal_to, other_than, at_least, at_most, multiple_of, one_of, with_bits, memory_in };

// A single value is compared with each of the other side's, and two sides with as many are compared pair by pair.
struct Test {
  Term subject;
  Relation relation;
  Term bound;
};

struct Constraint {
  Test test;
  std::string_view fix;
  std::vector<Test> when = {};  // It applies only where the trace shows all of these to hold.
};

struct Table {
  std::vector<std::string_view> functions;
  const Cause* cause;  // It may not have its value before main.
  std::vector<Constraint> rows;
  std::vector<int> results;
};

const std::vector<Table>& tables();

// A constant of this type at namespace scope adds a table. Its first broken row leads the finding.
struct Documented {
  // `functions` are names without "cu" or "cuda". `results` are those that a broken row explains.
  Documented(std::vector<std::string_view> functions, const Cause& cause, std::vector<Constraint> rows,
             std::vector<int> results = {result::kInvalidValue});
};

}  // namespace cudatrace::constraints
