// Who made a call or set a value, which decides who can mend it.
#pragma once

#include <string>

#include "analyzer/model/process/process.h"

namespace cudatrace {

// What made the call at a stack.
struct Caller {
  enum class Kind : uint8_t {
    program,
    library,     // a framework or a library, on the program's behalf
    destructor,  // of a C++ object
    finalizer,   // Python, as it freed an object. The line in the stack only happened to be running
  };

  Kind kind = Kind::program;
  std::string name;  // of the library, or of the class that was destroyed; it may be empty
};

Caller caller_at(const Process& process, Id stack);

// The variable did not have this value when the process was started, so the process set it itself.
bool was_set_by_process(const Process& process, std::string_view variable, Time time);

}  // namespace cudatrace
