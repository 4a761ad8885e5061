#include "shim/core/python.h"

#include <utility>

#include "shim/base/hash.h"
#include "shim/core/binaries.h"
#include "shim/core/host.h"
#include "shim/core/stack_store.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

using StackKey = uint64_t(uint64_t thread_state, format::Id native);

struct Interpreter {
  StackKey* stack_key;
  uint64_t (*thread_state)();
  int (*is_initialized)();
  int (*line_at)(uint64_t code, int offset);
  const PythonLayout* layout;
  LoadedElf::Symbol main_loop;
  const format::Binary* binary;  // null for a library that the executable needs, which is never unloaded
  LoadedElf library;
};

// It outlives a fork, because a signal handler may fork between the check of `has_interpreter` and a call through it.
alignas(64) constinit Interpreter found_interpreter{};

// What each launch and tensor reads comes first, and shares one line of memory.
CUDATRACE_PER_PROCESS struct alignas(64) {
  std::atomic<bool> has_interpreter = false;
  std::atomic<uint32_t> loaded_in_generation = 0;
  Table<const char, 1 << 18> stacks;  // the value is the stack's ID
  Mutex mutex;
  std::atomic<uint64_t> loads_seen = 0;
  std::atomic<bool> settled = false;
  Table<const format::PythonCode, 1 << 16> codes;
  format::Id last_code = 0;
} python;

template <class Visit>
void for_each_frame(const PythonLayout& layout, uint64_t thread_state, Visit visit) {
  size_t count = 0;
  for (PythonFrame frame(layout, thread_state); frame && count < kMostPythonFrames; frame.advance()) {
    if (!frame.runs_code()) continue;
    visit(frame);
    ++count;
  }
}

void add_utf8(Items& items, ItemType type, const format::PythonString& string) {
  Text<1024> text;
  string.encode(kOwnMemory, [&](std::string_view character) { text << character; });
  items.add(type, text.view());
}

template <class Fill>
const format::PythonCode* code_record(uint64_t identity, Fill fill) {
  const uint64_t key = mix(1, identity);
  const Lock lock(python.mutex);
  if (const format::PythonCode* known = python.codes.find(key)) return known;
  const format::PythonCode* written = append(format::PythonCode{.id = ++python.last_code}, fill);
  if (written != nullptr) python.codes.put(key, written);
  return written;
}

// Visits the record and the line of each frame.
template <class Visit>
void for_each_line(const Interpreter& interpreter, Visit visit) {
  const PythonLayout& layout = *interpreter.layout;
  for_each_frame(layout, interpreter.thread_state(), [&](const PythonFrame& frame) {
    if (!frame.has_source()) return;
    const format::PythonCode* code = code_record(frame.identity(), [&](Items& items) {
      add_utf8(items, ItemType::path, frame.string(layout.file_name));
      add_utf8(items, ItemType::name, frame.string(layout.name));
    });
    if (code != nullptr) visit(*code, std::max(interpreter.line_at(frame.code(), frame.offset()), 0));
  });
}

// The binary's record is far away in memory, and so is read only after an unload.
bool is_interpreter_loaded() {
  const uint32_t generation = unload_generation();
  if (generation == python.loaded_in_generation.load(std::memory_order_relaxed)) [[likely]]
    return true;
  if (found_interpreter.binary->unloaded != 0) return false;
  python.loaded_in_generation.store(generation, std::memory_order_relaxed);
  return true;
}

// Runs `use` and returns its result if an interpreter is running. One that is shutting down frees the frames of daemon
// threads under them.
template <class Result, class Use>
Result with_interpreter(Result otherwise, Use use) {
  if (!python.has_interpreter) return otherwise;
  const Interpreter& interpreter = found_interpreter;
  if (interpreter.binary == nullptr) [[likely]]
    return interpreter.is_initialized() != 0 ? use(interpreter) : otherwise;
  const NoUnload stays;
  return stays && is_interpreter_loaded() && interpreter.is_initialized() != 0 ? use(interpreter) : otherwise;
}

// It runs for every launch and tensor, so each layout has a copy in which the offsets are constants.
template <size_t Layout>
[[gnu::flatten, gnu::hot]] uint64_t stack_key(uint64_t thread_state, format::Id native) {
  uint64_t key = 0;
  for_each_frame(format::kPythonLayouts[Layout], thread_state, [&](const PythonFrame& frame) {
    const uint64_t place = static_cast<uint32_t>(frame.offset()) | uint64_t{native} << 32;
    key = mix(key, frame.identity() * 0xff51afd7ed558ccd + place * 0xc4ceb9fe1a85ec53);
  });
  return key;
}

template <size_t... Layout>
StackKey* stack_key_for(const PythonLayout& layout, std::index_sequence<Layout...> /*layouts*/) {
  return std::array{stack_key<Layout>...}[&layout - format::kPythonLayouts.data()];
}

// 0 when the thread has no Python frames.
uint64_t key_of_python_stack(const Interpreter& interpreter, format::Id native) {
  return interpreter.stack_key(interpreter.thread_state(), native);
}

[[gnu::noinline]] format::Id store_python_stack(const Interpreter& interpreter, format::Id native, uint64_t key,
                                                bool for_failure) {
  const bool has_room = has_room_for_stacks();
  if (!has_room && !for_failure) return native;
  Words<kMostPythonFrames> frames;
  for_each_line(interpreter,
                [&](const format::PythonCode& code, int line) { frames.push(format::python_frame(code.id, line)); });
  const format::Id stack = store_stack({.inner = native, .flags = frames.full() ? format::Stack::kTruncated : 0U},
                                       frames.view(), for_failure)
                               .id;
  if (stack == 0) return native;
  const Lock lock(python.mutex);
  if (has_room) python.stacks.put(key, pointer<const char>(stack));
  return stack;
}

bool is_python(const LoadedElf& object) { return object.find("Py_GetVersion").is_function; }

// The loader had relocated these before any code ran, and it never unloads them.
bool came_with_executable(const LoadedElf& library) {
  const LoadedElf executable = first_loaded([](const LoadedElf&) { return true; });
  return executable.begin() == library.begin() || executable.needs(library);
}

void adopt_interpreter(const LoadedElf& library, bool is_permanent) {
  if (python.settled.exchange(true)) return;
  // The analyzer must still know that an interpreter may have turned a failure into an exception.
  if (settings().disables(format::Hook::python)) return record_fact("python", "");
  std::string_view version = pointer<const char*()>(library.find("Py_GetVersion").address)();
  version = take(version, ' ');
  const PythonLayout* layout = python_layout(version, library);
  record_fact("python", (Text<64>() << version << (layout != nullptr ? "" : " unsupported")).view());
  const Binary* binary = binary_at(library.begin());
  if (layout == nullptr || binary == nullptr || binary->record == nullptr) return;
  Interpreter& found = found_interpreter;
  found = {stack_key_for(*layout, std::make_index_sequence<format::kPythonLayouts.size()>()),
           pointer<uint64_t()>(library.find("PyGILState_GetThisThreadState").address),
           pointer<int()>(library.find("Py_IsInitialized").address),
           pointer<int(uint64_t, int)>(library.find("PyCode_Addr2Line").address),
           layout,
           library.find("_PyEval_EvalFrameDefault"),
           is_permanent ? nullptr : binary->record.load(),
           library};
  python.has_interpreter = found.thread_state != nullptr && found.line_at != nullptr && found.is_initialized != nullptr;
}

}  // namespace

void find_python() {
  if (python.settled) return;
  const uint64_t loads = load_counts().added;
  if (python.loads_seen == loads) return;
  LoadedElf library;
  bool is_permanent = false;
  {
    const LoaderVisit unchanging;
    library = first_loaded(is_python);
    is_permanent = library && came_with_executable(library);
  }
  if (!library) {
    python.loads_seen = loads;
  } else if (is_permanent) {
    adopt_interpreter(library, true);
  } else if (const LoaderPause pause(0); pause && (library = first_loaded(is_python))) {
    refresh_binaries();
    adopt_interpreter(library, false);
  }
}

void if_python_runs(FunctionRef<const PythonLayout&, const LoadedElf&> use) {
  with_interpreter(false, [&](const Interpreter& interpreter) {
    use(*interpreter.layout, interpreter.library);
    return true;
  });
}

format::Id python_code_named(const format::PythonString& path, const format::PythonString& name) {
  const auto hash = [](const format::PythonString& text) {
    return hash_bytes({pointer<const char>(text.data), text.length * text.width});
  };
  const format::PythonCode* code = code_record(mix(hash(path), hash(name)), [&](Items& items) {
    add_utf8(items, ItemType::path, path);
    add_utf8(items, ItemType::name, name);
  });
  return code != nullptr ? code->id : 0;
}

bool is_in_python_interpreter(uint64_t return_address) {
  const LoadedElf::Symbol& loop = found_interpreter.main_loop;
  return python.has_interpreter && return_address - loop.address < loop.size;
}

[[gnu::noinline, gnu::flatten, gnu::hot]] static format::Id look_up_python_stack(format::Id native) {
  const uint64_t key =
      with_interpreter(uint64_t{0}, [native](const Interpreter& it) { return key_of_python_stack(it, native); });
  return key != 0 ? static_cast<format::Id>(address(python.stacks.find(key))) : native;
}

format::Id cached_python_stack(format::Id native) {
  if (!python.has_interpreter.load(std::memory_order_relaxed)) [[likely]]
    return native;
  return look_up_python_stack(native);
}

format::Id add_python_frames(format::Id native, bool for_failure) {
  if (const format::Id known = cached_python_stack(native)) return known;
  return with_interpreter(native, [&](const Interpreter& interpreter) {
    const uint64_t key = key_of_python_stack(interpreter, native);
    return key != 0 ? store_python_stack(interpreter, native, key, for_failure) : native;
  });
}

void save_python_frames(SavedPythonFrames& saved) {
  saved.clear();
  with_interpreter(false, [&](const Interpreter& interpreter) {
    for_each_line(interpreter, [&](const format::PythonCode& code, int line) { saved.push(address(&code), line); });
    return true;
  });
}

format::Id restore_python_frames(format::Id native, const SavedPythonFrames& saved) {
  Words<kMostPythonFrames> frames;
  for (auto rest = saved.view(); !rest.empty(); rest = rest.subspan(2)) {
    const format::PythonCode* code = code_record(rest[0], [&](Items& items) {
      for (const ItemType type : {ItemType::path, ItemType::name}) {
        items.add(type, item_of(*pointer<const format::PythonCode>(rest[0]), type));
      }
    });
    if (code != nullptr) frames.push(format::python_frame(code->id, rest[1]));
  }
  return frames.empty() ? native : store_stack({.inner = native}, frames.view(), false).id;
}

}  // namespace cudatrace::shim
