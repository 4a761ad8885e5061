// A call's arguments, and the call as one line in the manner of strace. Escape the text before it reaches a terminal.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/trace/trace.h"

namespace cudatrace {

// A column of a call, or a member or an element of what one pointed to.
struct Argument {
  std::string name;  // "hStream", "pResDesc.res.pitch2D.width", "boxDim[1]"
  Column column;
  uint64_t value = 0;
  std::string text;                // a number, an address, an enumerator or the string itself
  std::optional<size_t> index;     // among the function's columns; nothing for a member or an element
  const Object* object = nullptr;  // in an Attempt, the last that had this handle or covered this address, alive or not

  bool is_handle() const { return column.form == Function::kHandle || column.object != ObjectKind{}; }
  // It may point to the GPU's memory, unlike a pointer to one of the caller's structs.
  bool is_memory() const {
    return column.form == Function::kPointer && (column.type == "void*" || column.type.starts_with("CUdeviceptr"));
  }
};

// A call that failed has no outputs.
std::vector<Argument> read_columns(const Trace& trace, const Call& call);
// Its columns, then its kernel, JIT options and launch attributes.
std::vector<Argument> decode_arguments(const Trace& trace, const Call& call);

// One value, as a call's line shows it. A string shows as its address.
std::string value_text(const Trace& trace, const Column& column, uint64_t word);

// Empty when neither this build nor the trace names it.
std::string_view result_name(const Trace& trace, const Call& call);

// "cuMemAlloc(bytesize=4096) = 0 {dptr=0x7f2a00000000}"
std::string call_line(const Trace& trace, const Call& call);

}  // namespace cudatrace
