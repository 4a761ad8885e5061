// CPython's frames, read in the shim's own process.
#pragma once

#include <bit>
#include <string_view>

#include "shim/base/elf.h"
#include "shim/base/table.h"
#include "shim/base/text.h"
#include "shim/format/python.h"

namespace cudatrace::shim {

using format::PythonLayout;

// Null for a pre-release, and for a version or a build that is not known.
inline const PythonLayout* python_layout(std::string_view number, const LoadedElf& library) {
  if (!number.starts_with("3.") || number.find_first_not_of("0123456789.+") != std::string_view::npos) return nullptr;
  return format::python_layout(static_cast<int>(number_in(after(number, "."))),
                               [&](const char* name) { return library.find(name).address != 0; });
}

template <class T>
T field(uint64_t object, int offset) {
  T value;
  __builtin_memcpy(&value, pointer<const char>(object + offset), sizeof(T));
  return value;
}

struct OwnMemory {
  template <class T>
  static T field(uint64_t object, int offset) {
    return shim::field<T>(object, offset);
  }
};
inline constexpr OwnMemory kOwnMemory;

class PythonFrame : public format::PythonFrame<OwnMemory> {
 public:
  PythonFrame(const PythonLayout& layout, uint64_t thread_state)
      : format::PythonFrame<OwnMemory>(kOwnMemory, layout, thread_state) {}

  // Tells this code object from an earlier one at the same address, as a notebook's cells often are.
  [[nodiscard]] uint64_t identity() const {
    const uint64_t object = code();
    if (const uint32_t version = layout_.version != 0 ? field<uint32_t>(object, layout_.version) : 0) [[likely]] {
      return object ^ uint64_t { version } << 40;
    }
    uint64_t hash = object ^ uint64_t { field<uint32_t>(object, layout_.first_line) } << 44;
    for (const int member : {layout_.file_name, layout_.name}) {
      const format::PythonString text = string(member);
      hash = mix(hash, mark(text.data, text.length * text.width));
    }
    // A line table can be long, and this runs at every launch, so only its ends are read.
    constexpr uint64_t kEnd = 32;
    const auto lines = field<uint64_t>(object, layout_.line_table);
    const auto length = field<uint64_t>(lines, format::kPythonLength);
    if (length <= 2 * kEnd) return mix(hash, mark(lines + format::kPythonBytesData, length));
    return mix(mix(hash, mark(lines + format::kPythonBytesData, kEnd)),
               mark(lines + format::kPythonBytesData + length - kEnd, kEnd));
  }

 private:
  // Of the place, the length and the bytes.
  static uint64_t mark(uint64_t data, uint64_t length) {
    const auto word_before = [&](uint64_t end) {
      uint64_t word = 0;
      __builtin_memcpy(&word, pointer<const char>(data + end - 8), 8);  // the object's header lies before its data
      return word;
    };
    uint64_t hash = data ^ length << 48;
    for (; length >= 8; length -= 8) hash = std::rotl(hash, 13) + word_before(length);
    return length == 0 ? hash : std::rotl(hash, 13) + (word_before(length) >> (8 - length) * 8);
  }
};

}  // namespace cudatrace::shim
