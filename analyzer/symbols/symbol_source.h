#pragma once

#include <memory>
#include <vector>

#include "analyzer/symbols/debug_info.h"
#include "analyzer/symbols/elf_file.h"
#include "analyzer/symbols/frame.h"

namespace cudatrace {

// Files that all describe one binary: itself, its debug file, an unstripped copy. There may be none.
class SymbolSource {
 public:
  explicit SymbolSource(std::vector<std::unique_ptr<ElfFile>> files);

  // At least one frame, with only its function, file, line and inlined set.
  Stack frames_at(uint64_t address);
  FunctionSymbol function_at(uint64_t address);

 private:
  const ElfSymbol* function_holding(uint64_t address);

  std::vector<std::unique_ptr<ElfFile>> files_;
  ElfFile* symbols_ = nullptr;
  std::unique_ptr<DebugInfo> debug_info_;
};

}  // namespace cudatrace
