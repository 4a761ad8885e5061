#pragma once

#include <elfutils/libdw.h>

#include <map>
#include <memory>
#include <vector>

#include "analyzer/symbols/elf_file.h"
#include "analyzer/symbols/frame.h"

namespace cudatrace {

// The DWARF of one file, which must outlive it.
class DebugInfo {
 public:
  struct Range {
    Dwarf_Addr begin = 0;
    Dwarf_Addr end = 0;
    Dwarf_Die die{};
  };

  // Null when the file has no DWARF.
  static std::unique_ptr<DebugInfo> open(const ElfFile& file);

  explicit DebugInfo(Dwarf* dwarf);
  DebugInfo(const DebugInfo&) = delete;
  DebugInfo& operator=(const DebugInfo&) = delete;
  ~DebugInfo();

  // The frames of one instruction, innermost first, with names still mangled. Empty when it is not described.
  Stack frames_at(uint64_t address);

 private:
  const std::vector<Range>& functions_of(Dwarf_Die& unit);

  Dwarf* dwarf_;
  std::vector<Range> units_;
  std::map<Dwarf_Off, std::vector<Range>> functions_;  // by unit
};

}  // namespace cudatrace
