// One recorded call, with its arguments by role.
#pragma once

#include <initializer_list>
#include <optional>
#include <string_view>

#include "analyzer/trace/function.h"
#include "shim/api/result.h"

namespace cudatrace {

struct Call : format::Call {
  // Stands where no call was made or recorded. It has no function and no arguments.
  static const Call& none();
  const Function* info = &Function::unknown();
  const Call* parent = nullptr;  // the call that made this one, when it has a record
  Items items;

  std::string_view name() const { return info->name; }
  Effect effect() const { return info->effect; }
  bool is_driver() const { return info->api == Api::driver; }
  bool is_runtime() const { return info->api == Api::runtime; }
  bool is_library() const { return format::is_library(info->api); }
  bool is(Trait trait) const { return info->is(trait); }

  Result returned() const { return {info->api, result}; }
  // A call that answered "not ready" neither succeeded nor failed.
  bool succeeded() const { return returned().succeeded(); }
  bool failed() const { return returned().failed(); }
  bool has(Flag flag) const { return (flags & flag) != 0; }
  Time finish() const { return std::max(start, end); }

  // The argument with that role, or 0 when the function has none.
  uint64_t operator[](Role role) const { return find(role).value_or(0); }
  // The argument with that role, or the one so many columns after it.
  std::optional<uint64_t> find(Role role, size_t after = 0) const;
  std::optional<std::string_view> text(Role role) const;
  std::optional<uint64_t> word(size_t column) const;

  // By the parameter's name in CUDA's header. Nothing when the function has no such column.
  std::optional<uint64_t> arg(std::string_view column) const;
  // The first of these columns that the function has.
  std::optional<uint64_t> arg(std::initializer_list<std::string_view> columns) const;
  std::optional<std::string_view> string_arg(std::string_view column) const;
  // The first input of this C type, such as "CUstream".
  std::optional<uint64_t> arg_of_type(std::initializer_list<std::string_view> types) const;
};

}  // namespace cudatrace
