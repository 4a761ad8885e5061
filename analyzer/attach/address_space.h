// The memory of another process, and the executables and libraries in it.
#pragma once

#include <sys/types.h>

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/attach/machine.h"
#include "analyzer/symbols/symbolizer.h"

struct Dwfl;
struct Dwfl_Module;

namespace cudatrace {

// It is valid until the next AddressSpace::refresh.
class LoadedFile {
 public:
  struct Symbol {
    uint64_t address = 0;  // for a thread-local variable, its offset in the file's block
    uint64_t size = 0;
  };

  explicit LoadedFile(Dwfl_Module* module) : module_(module) {}
  bool operator==(const LoadedFile&) const = default;

  [[nodiscard]] std::string_view path() const;
  [[nodiscard]] uint64_t bias() const;
  [[nodiscard]] std::string build_id() const;
  [[nodiscard]] std::optional<Symbol> find(std::string_view name) const;  // its own global definition
  [[nodiscard]] uint64_t end_of_code() const;                             // 0 when it has none

 private:
  Dwfl_Module* module_;
};

struct NativeFrame {
  uint64_t address = 0;
  AddressKind kind = AddressKind::return_address;
  std::optional<LoadedFile> file;
  uint64_t stack_pointer = 0;

  // A return address may already belong to the next function.
  [[nodiscard]] uint64_t instruction() const { return address - (kind == AddressKind::return_address ? 1 : 0); }
};

// What the unwind tables say of a range of instructions.
struct FrameRule {
  uint64_t begin = 0;
  uint64_t end = 0;
  int base_register = -1;  // the caller's stack pointer is this one plus the offset; -1 for an expression
  int64_t base_offset = 0;
  uint64_t saved_bytes = 0;  // how far below the caller's stack pointer the saved registers reach
  bool is_outermost = false;
};

class AddressSpace {
 public:
  static constexpr size_t kMostFrames = 1024;

  explicit AddressSpace(pid_t pid);
  AddressSpace(const AddressSpace&) = delete;
  AddressSpace& operator=(const AddressSpace&) = delete;

  [[nodiscard]] pid_t pid() const { return pid_; }

  // Takes note of what has been loaded and unloaded.
  void refresh();
  [[nodiscard]] std::vector<LoadedFile> files() const;  // by address
  [[nodiscard]] std::optional<LoadedFile> file_named(std::string_view prefix) const;
  [[nodiscard]] std::optional<LoadedFile> file_at(uint64_t address) const;
  [[nodiscard]] std::optional<FrameRule> rule_at(uint64_t instruction) const;

  // The innermost first. It ends early at a frame that needs an unknown register.
  std::vector<NativeFrame> unwind(const machine::FrameRegisters& registers);

  // It is short where the memory cannot be read.
  [[nodiscard]] std::string read(uint64_t address, size_t size) const;

  // It is zero where the memory cannot be read.
  template <class T>
  [[nodiscard]] T field(uint64_t object, int offset) const {
    T value{};
    read(object + offset, sizeof value).copy(reinterpret_cast<char*>(&value), sizeof value);
    return value;
  }

 private:
  void prepare_unwinding();

  pid_t pid_;
  machine::FrameRegisters unwound_from_;
  uint64_t last_read_ = 0;
  std::unique_ptr<Dwfl, void (*)(Dwfl*)> dwfl_;
};

}  // namespace cudatrace
