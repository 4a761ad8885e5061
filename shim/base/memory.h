// The shim's own memory, and careful access to the program's.
#pragma once

#include <cstdint>
#include <new>
#include <string_view>

#include "shim/arch/machine.h"
#include "shim/base/guest.h"

namespace cudatrace::shim {

// Zeroed pages, or null.
void* map_pages(size_t size);
void unmap_pages(void* pages, size_t size);

// Zeroed memory that is never freed. Null once the shim has used its allowance.
void* allocate(size_t size);

template <class T>
T* make() {
  void* memory = allocate(sizeof(T));
  return memory != nullptr ? new (memory) T : nullptr;
}

// Temporary pages, for what is too large for a thread's stack.
class Scratch : Pinned {
 public:
  explicit Scratch(size_t size) : data_(static_cast<char*>(map_pages(size))), size_(data_ != nullptr ? size : 0) {}
  ~Scratch() { unmap_pages(data_, size_); }

  [[nodiscard]] char* data() const { return data_; }
  [[nodiscard]] size_t size() const { return size_; }
  [[nodiscard]] char* begin() const { return data_; }
  [[nodiscard]] char* end() const { return data_ + size_; }

 private:
  char* data_;
  size_t size_;
};

// Not memcpy, which a sanitizer in the program checks against the program's idea of the bounds.
inline void copy_bytes(void* to, const void* from, size_t size) {
  if (size > 256) return arch::copy_long(to, from, size);
  auto* out = static_cast<char*>(to);
  const auto* in = static_cast<const char*>(from);
  for (; size >= 8; size -= 8, in += 8, out += 8) __builtin_memcpy(out, in, 8);
  if (size >= 4) __builtin_memcpy(out, in, 4);
  for (size_t at = size & 4; at < size; ++at) out[at] = in[at];
}

// How many of the `size` bytes at `start` can be read. It costs a system call for each page.
size_t readable_length(uint64_t start, size_t size);

bool page_is_writable(uint64_t page);

inline bool is_readable(uint64_t start, size_t size) { return readable_length(start, size) == size; }

template <class T>
bool read_safely(uint64_t start, T& value) {
  if (!is_readable(start, sizeof(T))) return false;
  copy_bytes(&value, pointer<const void>(start), sizeof(T));
  return true;
}

// The string at `start`, up to its NUL, the limit or the first page that cannot be read.
std::string_view readable_string(uint64_t start, size_t limit);

}  // namespace cudatrace::shim
