// A call that did not succeed, with every value that it was given and the object that each of them names.
#pragma once

#include <string>
#include <vector>

#include "analyzer/model/memory/regions.h"
#include "analyzer/model/process/open_calls.h"
#include "analyzer/trace/call_text.h"

namespace cudatrace {

class Attempt {
 public:
  // Of the call that the driver saw, where it was asked.
  explicit Attempt(const Failure& failed) : Attempt(failed, failed.innermost()) {}
  Attempt(const Failure& failed, const Call& of);

  const Failure& failure() const { return *failure_; }
  const Process& process() const { return *failure_->process; }
  const Call& call() const { return *call_; }
  Time time() const { return call_->start; }
  // Without the outputs.
  const std::vector<Argument>& arguments() const { return arguments_; }

  // Those whose name ends in one of the names in `pattern`, which "|" separates. "boxDim" finds every element.
  // The pointer to a struct or an array is itself "&boxDim".
  std::vector<const Argument*> named(std::string_view pattern) const;
  const Argument* with_role(Role role) const;
  Pointee pointee(uint64_t address) const { return check_pointer(*failure_, address, 0, time()); }
  // As a call's line shows it.
  std::string text_of(const Column& column, uint64_t value) const {
    return value_text(failure_->trace(), column, value);
  }
  // The live objects of a kind that share a byte with the range, oldest first.
  std::vector<const Object*> overlapping(ObjectKind kind, uint64_t address, uint64_t size) const;

  bool crashed() const { return failure_->as<OpenCall>() != nullptr; }
  // The trace lacks the arguments of the call that crashed, so these are those of the last one from the same place.
  bool is_guess() const { return crashed() && static_cast<const CallInProgress*>(call_)->is_guess; }
  // A crash counts as any result.
  bool ended_with(std::initializer_list<int> codes) const { return crashed() || failure_->has_result(codes); }

 private:
  void add(Argument given);
  void add_members();

  const Failure* failure_;
  const Call* call_;
  std::vector<Argument> arguments_;
};

}  // namespace cudatrace
