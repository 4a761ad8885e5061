// The description of every wrapped function. generate.py fills these tables from the files beside it.
#pragma once

#include <array>
#include <cstdint>
#include <span>

#include "shim/api/meaning.h"
#include "shim/format/calls.h"
#include "shim/format/objects.h"

namespace cudatrace::shim {

using format::Effect;
using format::kRoleCount;
using format::Role;

enum class Source : uint8_t {
  value,   // in the argument itself
  field,   // in the struct that it points to
  output,  // stored through it by a successful call
  copy,    // in a struct that is passed by value, where the convention passes a pointer to a copy of it
};

struct Column {
  uint32_t text;  // as format::Function has it
  uint16_t offset;
  uint8_t word;  // of the Registers, as the processor's calling convention places it
  uint8_t width;
  Source source;
  char form;
  uint16_t enumeration;  // an index into kEnums
};

inline uint64_t load_column(const char* bytes, const Column& column) {
  if (column.width == sizeof(uint64_t)) return *reinterpret_cast<const uint64_t*>(bytes);
  const bool is_signed = column.form == format::Function::kSigned || column.form == format::Function::kEnum;
  if (column.width == sizeof(uint32_t)) {
    const uint32_t word = *reinterpret_cast<const uint32_t*>(bytes);
    return is_signed ? static_cast<uint64_t>(int64_t{static_cast<int32_t>(word)}) : word;
  }
  return column.width == sizeof(uint16_t) ? *reinterpret_cast<const uint16_t*>(bytes) : static_cast<uint8_t>(*bytes);
}

inline constexpr uint8_t kNoColumn = 0xff;
inline constexpr size_t kMaxColumns = 32;

// What the shim does for a call beyond recording it, as sources/actions.cpp dispatches it.
enum class Action : uint8_t {
  none,
  proc_address,
  init,
  create,
  retain,
  destroy,
  create_context,
  destroy_context,
  retain_primary,
  release_primary,
  reset_primary,
  disturb_context,  // It may end a context that it does not name, or take its memory away.
  record_event,
  begin_capture,
  end_capture,
  load,
  unload,
  get_module,
  get_kernel,
  get_function,
  use_kernel,
  create_link,
  add_to_link,
  complete_link,
  destroy_link,
  launch,
  launch_graph,
  set_node,
  register_image,
  register_kernel,
  unregister_image,
  runtime_launch,
  use_host_function,
  listen_to_log,
  subscribe,
  create_program,
  add_to_program,
  compile,
  destroy_program,
  give_back_reason,
  collective,
  send,
  receive,
  begin_group,
  end_group,
  drop_group,    // It ends a group, and issues none of its calls.
  report_error,  // It succeeds, and stores the result of earlier work in its Role::value.
};

// The static runtimes in which the shim watches a function through CUPTI.
enum class Watch : uint8_t { never, always, before_13, before_12 };

// The first four and the last are the format::Trait of the same name, and Trait::counted gives kQuery too.
enum FunctionFlag : uint8_t {
  kQuery = 1,
  kPlain = 2,
  kBlocks = 4,
  kLazy = 8,
  kReturnsStatus = 16,
  kPerThreadStream = 32,
  kBrief = 64
};

// For each Role, the index of the column that has it, or kNoColumn. Functions with the same roles share a row.
struct RoleMap {
  uint16_t row;

  constexpr uint8_t operator[](size_t role) const;
};

// A string is an offset into kStrings.
struct FunctionInfo {
  uint32_t name;
  uint32_t meaning;  // the text item of its format::Function
  format::Api api;
  format::ObjectKind kind;
  uint16_t first_column;
  uint16_t results;  // an index into kEnums
  RoleMap roles;
  uint8_t column_count;
  uint8_t stack_words;
  uint8_t flags;
  Action action;
  bool has_strings;
  Effect effect;
  Watch watch;
};

// One wrapped symbol. A table of them is sorted by name.
struct Wrapper {
  // In kWrappers this is the symbol's version, which is empty for the driver's. In kLibraryWrappers it lists the
  // sonames of the releases that have this signature.
  uint32_t version;
  uint32_t function;
};

struct EnumInfo {
  uint32_t name;
  uint32_t values;  // "VALUE NAME;VALUE NAME"
};

// kStrings, kFunctions (by function ID), kColumns, kRoleMaps, kWrappers, kLibraryWrappers and kEnums. The wrappers are
// in the order of their names, but the first kFrequentWrapperCount of kWrappers are sorted apart from the others.
#include "api_tables.inc"

// Each thread counts its calls of the functions below this ID. Those of the libraries come after them.
inline constexpr unsigned kFunctionCount = std::size(kFunctions) - std::size(kLibraryWrappers);
inline constexpr unsigned kWrapperCount = std::size(kWrappers);
inline constexpr unsigned kEnumCount = std::size(kEnums);

constexpr uint8_t RoleMap::operator[](size_t role) const { return kRoleMaps[row][role]; }

inline const char* name_of(const FunctionInfo& function) { return kStrings + function.name; }
inline const char* name_of(const Wrapper& wrapper) { return name_of(kFunctions[wrapper.function]); }
inline const char* version_of(const Wrapper& wrapper) { return kStrings + wrapper.version; }
inline bool is_driver(const Wrapper& wrapper) { return *version_of(wrapper) == '\0'; }
constexpr std::span<const Column> columns_of(const FunctionInfo& function) {
  return {kColumns + function.first_column, function.column_count};
}

// The wrappers of that name, one for each symbol version. Calls nothing, so it is safe before libc has started.
std::span<const Wrapper> wrappers_named(const char* name);
std::span<const Wrapper> library_wrappers_named(const char* name);

}  // namespace cudatrace::shim
