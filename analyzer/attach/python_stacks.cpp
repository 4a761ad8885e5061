#include "analyzer/attach/python_stacks.h"

#include <algorithm>

#include "analyzer/attach/procfs.h"
#include "analyzer/attach/python_lines.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

constexpr int kTypeOfObject = 8;
constexpr int kMostPythonFrames = 1024;
constexpr uint64_t kLongestLineTable = 1 << 20;

// 0 for a pre-release and for a version before 3.9. The number itself is exported only from 3.11.
int minor_version(const AddressSpace& space, const LoadedFile& interpreter) {
  constexpr uint32_t kFinalRelease = 0xf0;
  if (const auto version = interpreter.find("Py_Version")) {
    const auto number = space.field<uint32_t>(version->address, 0);
    return (number & kFinalRelease) == kFinalRelease ? static_cast<int>(number >> 16 & 0xff) : 0;
  }
  if (interpreter.find("Py_NewRef")) return 10;
  return interpreter.find("PyCMethod_New") ? 9 : 0;
}

}  // namespace

PythonStacks::PythonStacks(const AddressSpace& space) : space_(space) {
  const std::string executable = procfs::executable(space.pid());
  uint64_t copied_type = 0;
  for (const LoadedFile& file : space.files()) {
    if (file.path() != executable && !base_name(file.path()).starts_with("libpython3")) continue;
    const auto type = file.find("PyCode_Type");
    // A program that embeds the interpreter may have its own copy of a variable, and that is then the one in use.
    if (type && file.path() == executable) copied_type = type->address;
    if (!type || !file.find("Py_GetVersion")) continue;
    code_type_ = copied_type != 0 ? copied_type : type->address;
    layout_ = format::python_layout(minor_version(space, file), [&](const char* name) { return file.find(name); });
    return;
  }
}

// The interpreter keeps each thread's state under a pthread key, whose value glibc stores just above the thread
// pointer, or from 3.15 in a thread-local variable, which lies just below. The state in turn holds that pointer, as its
// thread's ID. This spares knowing the interpreter's list of threads, whose place changes even between patch releases.
Stack PythonStacks::of_thread(uint64_t thread_pointer) const {
  constexpr int kThreadLocalsSearched = 2048;
  for (int offset = -kThreadLocalsSearched; layout_ != nullptr && offset < machine::kThreadBlockSize;
       offset += int{sizeof(uint64_t)}) {
    const auto state = space_.field<uint64_t>(thread_pointer, offset);
    if (state == 0 || space_.field<uint64_t>(state, layout_->thread_id) != thread_pointer) continue;
    if (Stack stack = of_state(state); !stack.empty()) return stack;
  }
  return {};
}

// The thread may have been stopped while it was making or dropping a frame, so no pointer is trusted.
Stack PythonStacks::of_state(uint64_t thread_state) const {
  Stack stack;
  PythonFrame frame(space_, *layout_, thread_state);
  for (int count = 0; frame && count < kMostPythonFrames; frame.advance(), ++count) {
    const bool is_code = frame.runs_code() && space_.field<uint64_t>(frame.code(), kTypeOfObject) == code_type_;
    if (is_code && frame.has_source()) stack.push_back(describe(frame));
  }
  return stack;
}

Frame PythonStacks::describe(const PythonFrame& frame) const {
  const auto text = [&](int member) {
    std::string utf8;
    frame.string(member).encode(space_, [&](std::string_view character) { utf8 += character; });
    return utf8;
  };
  const auto lines = space_.field<uint64_t>(frame.code(), layout_->line_table);
  const std::string table =
      space_.read(lines + format::kPythonBytesData,
                  std::min(space_.field<uint64_t>(lines, format::kPythonLength), kLongestLineTable));
  const int first_line = space_.field<int>(frame.code(), layout_->first_line);
  Frame described{.python = true,
                  .function = text(layout_->name),
                  .file = text(layout_->file_name),
                  .line = python_line(layout_->minor, table, first_line, frame.offset())};
  described.role = role_of(described);
  return described;
}

}  // namespace cudatrace
