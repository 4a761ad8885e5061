// CPython's objects, read while the GIL is held. Nothing here makes an object, compares two or looks a name up, so none
// of the program's code can run: no method, no finalizer, no collection of garbage and no audit hook.
#pragma once

#include "shim/core/python_layout.h"

namespace cudatrace::shim {

// The starts of CPython's public structures, which are the same from 3.9 on.
struct PyType;
struct PyObject {
  uint64_t references;
  const PyType* type;
};
struct PyType : PyObject {
  static constexpr uint64_t kIsHeapType = 1 << 9;
  uint64_t item_count;
  const char* name;
  uint64_t instance_size;
  std::array<uint64_t, 12> before_str;
  uint64_t str;  // the function behind str()
  std::array<uint64_t, 3> before_flags;
  uint64_t flags;
  std::array<uint64_t, 11> before_dictionary;
  const PyObject* dictionary;
  std::array<uint64_t, 9> before_mro;
  const PyObject* mro;
};
struct PyTraceback : PyObject {
  const PyTraceback* next;
  const PyObject* frame;
  int offset;
};

// False when the library lacks something that is needed. It must come before all else here.
bool learn_python_objects(const PythonLayout& layout, const LoadedElf& library);

// Room for the two ends of a long message, of which record_raised keeps less.
using ExceptionText = Text<20 * KiB>;

class PythonException {
 public:
  // False unless `object` is an exception. It must outlive this.
  explicit PythonException(const PyObject* object);
  explicit operator bool() const { return object_ != nullptr; }

  [[nodiscard]] const PyObject* object() const { return object_; }
  [[nodiscard]] const char* type_name() const { return object_->type->name; }
  [[nodiscard]] const PyTraceback* traceback() const;
  [[nodiscard]] PythonException cause() const { return PythonException(links().cause); }
  [[nodiscard]] PythonException context() const { return PythonException(links().context); }
  [[nodiscard]] bool hides_context() const { return links().suppresses_context != 0; }

  // Of an exception group; 0 for any other exception.
  [[nodiscard]] size_t member_count() const;
  [[nodiscard]] PythonException member(size_t index) const;

  [[nodiscard]] bool is_of_gpu_framework() const;
  // Gives about what str() would. Where that takes the program's own code, it gives the arguments and returns false.
  bool describe(ExceptionText& text) const;

 private:
  // The end of PyBaseExceptionObject. The fields of the built-in subclasses follow it.
  struct Links {
    const PyObject* traceback;
    const PyObject* context;
    const PyObject* cause;
    char suppresses_context;
  };

  [[nodiscard]] const Links& links() const;
  [[nodiscard]] const PyObject* arguments() const;
  [[nodiscard]] const PyObject* own_field(size_t index) const;
  [[nodiscard]] const PyObject* members() const;
  bool describe_built_in(ExceptionText& text) const;

  const PyObject* object_;
};

struct PythonPlace {
  format::PythonString file;
  format::PythonString function;
  int line;
};
PythonPlace place_of(const PyTraceback& entry);

bool ends_with(const format::PythonString& string, std::string_view ascii);
inline bool equal(const format::PythonString& string, std::string_view ascii) {
  return string.length == ascii.size() && ends_with(string, ascii);
}

}  // namespace cudatrace::shim
