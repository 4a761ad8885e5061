#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct Elf;

namespace cudatrace {

// A host executable, library or debug file, mapped for reading.
class ElfFile {
 public:
  struct Function {
    uint64_t address = 0;
    uint64_t size = 0;
    const char* name = nullptr;
    bool global = false;
  };

  // Null unless the path is a regular file in ELF format.
  static std::unique_ptr<ElfFile> open(const std::string& path);

  ElfFile(Elf* elf, uint64_t size, uint64_t mtime_ns) : elf_(elf), size_(size), mtime_ns_(mtime_ns) {}
  ElfFile(const ElfFile&) = delete;
  ElfFile& operator=(const ElfFile&) = delete;
  ~ElfFile();

  [[nodiscard]] Elf* handle() const { return elf_; }
  [[nodiscard]] uint64_t size() const { return size_; }
  [[nodiscard]] uint64_t mtime_ns() const { return mtime_ns_; }
  [[nodiscard]] std::string build_id() const;

  // The full table, which strip removes, as opposed to the exported names.
  [[nodiscard]] bool has_symbol_table() const;

  // The function whose extent holds the address. In a stripped file the nearest name is usually another function's.
  const Function* function_holding(uint64_t address);

 private:
  Elf* elf_;
  uint64_t size_;
  uint64_t mtime_ns_;
  std::optional<std::vector<Function>> functions_;  // sorted; read at the first look-up
};

std::string build_id_text(std::string_view bytes);

}  // namespace cudatrace
