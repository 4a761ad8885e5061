// A call as one line, in the manner of strace. The text is raw: escape it before it reaches a terminal.
#pragma once

#include <string>
#include <variant>
#include <vector>

#include "analyzer/trace/trace.h"

namespace cudatrace {

struct DecodedArgument {
  std::string name;
  std::variant<uint64_t, int64_t, std::string> value;  // an address, an enumerator or a real number is text
  bool is_output = false;
  bool is_string = false;
};

// Its columns, then its kernel, JIT options and launch attributes. A call that failed has no outputs.
std::vector<DecodedArgument> decode_arguments(const Trace& trace, const Call& call);

// One value, as a call's line shows it. A string shows as its address.
std::string value_text(const Trace& trace, const Column& column, uint64_t word);

// Empty when neither this build nor the trace names it.
std::string_view result_name(const Trace& trace, const Call& call);

// "cuMemAlloc(bytesize=4096) = 0 {dptr=0x7f2a00000000}"
std::string call_line(const Trace& trace, const Call& call);

}  // namespace cudatrace
