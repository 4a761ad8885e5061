// A call that did not succeed, with every value that it was given and the object that each of them names.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "analyzer/model/memory/pointee.h"
#include "analyzer/model/process/open_calls.h"

namespace cudatrace {

// A column of a call, or a member or an element of what one pointed to.
struct Argument {
  std::string name;  // "hStream", "pResDesc.res.pitch2D.width", "boxDim[1]"
  Column column;
  uint64_t value = 0;
  std::optional<size_t> index;     // among the function's columns; nothing for a member or an element
  const Object* object = nullptr;  // the last that had this handle or covered this address, alive or not

  bool is_handle() const { return column.form == Function::kHandle || column.object != ObjectKind{}; }
  // It may point to the GPU's memory, unlike a pointer to one of the caller's structs.
  bool is_memory() const;
};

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
  Pointee pointee(uint64_t address) const { return pointees_.at(address, time()); }
  // As a call's line shows it.
  std::string text_of(const Column& column, uint64_t value) const;

  bool crashed() const { return failure_->as<OpenCall>() != nullptr; }
  // The trace lacks the arguments of the call that crashed, so these are those of the last one from the same place.
  bool is_guess() const { return crashed() && static_cast<const CallInProgress*>(call_)->is_guess; }
  // A crash counts as any result.
  bool ended_with(std::initializer_list<int> codes) const { return crashed() || failure_->has_result(codes); }

 private:
  void add(std::string name, const Column& column, uint64_t value, std::optional<size_t> index);
  void add_members();

  const Failure* failure_;
  const Call* call_;
  Pointees pointees_;
  std::vector<Argument> arguments_;
};

}  // namespace cudatrace
