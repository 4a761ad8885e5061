#pragma once

#include <optional>
#include <span>

#include "tests/fake/driver/image.h"

namespace cudatrace::fake {

// The program's own arrays, which the driver writes back into.
class JitOptions {
 public:
  JitOptions() = default;
  JitOptions(unsigned count, CUjit_option* keys, void** values) : keys_(keys, count), values_(values) {}

  [[nodiscard]] CUresult check() const;
  void write_log(const std::string& errors) const;

 private:
  [[nodiscard]] void** find(CUjit_option key) const;
  void write_buffer(CUjit_option buffer_key, CUjit_option size_key, const std::string& text) const;

  std::span<CUjit_option> keys_;
  void** values_ = nullptr;
};

// The first function that is called and defined neither there nor by the driver.
std::optional<std::string> unresolved_function(const Loaded& loaded);

std::optional<std::string> read_image_file(const char* path);

}  // namespace cudatrace::fake
