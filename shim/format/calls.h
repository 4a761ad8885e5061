// Calls, the descriptions that make them readable, and their stacks.
#pragma once

#include "shim/format/file.h"

namespace cudatrace::format {

enum class Api : uint32_t {
  driver = 1,
  runtime = 2,
  nvrtc = 3,
  nvjitlink = 4,
  cupti = 5,
  nccl = 6,
  cublas = 7,
  cublaslt = 8,
  cudnn = 9,
  cufft = 10,
  cusolver = 11,
  cusparse = 12,
  curand = 13,
};

// Whether it is a library that does its work through CUDA. An API that this build does not know counts as one.
constexpr bool is_library(Api api) { return api >= Api::nccl; }

// Written before a function's first call. Items: name, then a column for each word that its calls carry, and text
// (its meaning, in the words that docs/trace-format.md lists; the first release wrote none).
//
// A column is "NAME FORM DIRECTION TYPE". Arguments are flattened: a dim3 gives gridDimX, gridDimY and gridDimZ, and
// a struct gives its scalar fields. FORM is one of the letters below. DIRECTION is "in", or "out" for a value that the
// call stored, which is 0 when it failed. TYPE is the C type, and for kEnum the name of an Enumeration.
struct Function {
  static constexpr RecordType kType = RecordType::function;
  static constexpr char kSigned = 'i';
  static constexpr char kUnsigned = 'u';
  static constexpr char kPointer = 'p';  // to host or device memory
  static constexpr char kHandle = 'h';
  static constexpr char kEnum = 'e';
  static constexpr char kFloat = 'f';
  static constexpr char kDouble = 'd';
  static constexpr char kString = 's';  // the word is the pointer; the call has a text item for each such column

  Id id = 0;
  Api api = Api::driver;
  uint32_t is_query = 0;  // its successful calls are only counted
  uint32_t per_thread_stream = 0;
};

// Items: text (the type), words (the values), then a name for each.
struct Enumeration {
  static constexpr RecordType kType = RecordType::enumeration;
  uint64_t reserved = 0;
};

// Items: words, innermost first. A word is a return address as a Location, or a Python frame.
struct Stack {
  static constexpr RecordType kType = RecordType::stack;
  enum Flag : uint32_t {
    kInExit = 1,  // below exit(): an exit handler or a static destructor
    kTruncated = 2,
  };

  Id id = 0;
  Id inner = 0;  // a stack whose frames come before these, and whose flags apply too
  uint32_t flags = 0;
  uint32_t reserved = 0;
};

constexpr uint64_t python_frame(Id code, uint32_t line) { return uint64_t{1} << 63 | uint64_t{code} << 32 | line; }
constexpr bool is_python(uint64_t frame) { return frame >> 63 != 0; }
constexpr Id code_of(uint64_t frame) { return static_cast<Id>(frame >> 32 & 0x7fffffff); }
constexpr uint32_t line_of(uint64_t frame) { return static_cast<uint32_t>(frame); }

// Items: path, name.
struct PythonCode {
  static constexpr RecordType kType = RecordType::python_code;
  Id id = 0;
  uint32_t reserved = 0;
};

// The number that the driver gave a launch in one channel of a LaunchCounter. Other work may have taken numbers during
// the same call, so the launch's own is any from `first()` to `last`.
struct alignas(8) Ticket {
  uint32_t last = 0;
  uint16_t counter = 0;  // It is 0 for a launch that has no ticket.
  uint8_t channel = 0;
  uint8_t span = 0;

  explicit constexpr operator bool() const { return counter != 0; }
  [[nodiscard]] constexpr uint32_t first() const { return last - span; }
  [[nodiscard]] constexpr bool is_exact() const { return counter != 0 && span == 0; }
  [[nodiscard]] constexpr bool covers(uint32_t number) const { return counter != 0 && last - number <= span; }
  bool operator==(const Ticket&) const = default;
};

// Written to its thread's ring when the call returns, so the driver calls that a runtime call made come before it.
// No two calls of one thread have the same start.
// Items: words (one for each column), text (one for each string column), and where they apply kernel_arguments
// (laid out as the Kernel says, and cut at a limit), argument_buffer, launch_attributes, jit_options.
struct Call {
  static constexpr RecordType kType = RecordType::call;
  enum Flag : uint32_t {
    kCaptured = 1,     // a launch that went into a graph, and did not run
    kFromCupti = 2,    // a static runtime's call, recorded only because it failed
    kUnreadable = 4,   // an argument pointed to memory that cannot be read
    kNoArguments = 8,  // the kernel's parameter layout is unknown
  };

  Time start = 0;  // of a launch: up to 10 ms early, but in its right order among the other calls
  Time end = 0;    // 0 for a launch that succeeded
  uint64_t context =
      0;  // current on the thread after the call; 0 for none. Not taken for a runtime call that succeeded
  uint32_t thread = 0;
  int32_t result = 0;
  Id function = 0;
  // The function of the nearest call around this one. If that call has no record, it was a query that succeeded.
  Id outer = 0;
  Id stack = 0;  // the same as the outer call's, when that has one
  Id kernel = 0;
  Id image = 0;
  uint32_t flags = 0;
  Ticket ticket;
};

// All the failures of one function with one result at one stack. The calls around its first occurrences are
// kept for as long as there is room; later ones may be overwritten.
// The shim updates this record in place while the process runs.
struct FailureSite {
  static constexpr RecordType kType = RecordType::failure_site;

  Id function = 0;
  Id outer = 0;
  Id stack = 0;
  int32_t result = 0;
  uint64_t count = 0;
  Time first = 0;
  Time last = 0;
};

}  // namespace cudatrace::format
