#include "analyzer/symbols/debug_info.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <sys/stat.h>

#include <algorithm>
#include <optional>

namespace cudatrace {
namespace {

using DieRanges = std::vector<DebugInfo::Range>;

constexpr size_t kScopeDepthLimit = 512;

void add_die_ranges(Dwarf_Die& die, DieRanges& ranges) {
  Dwarf_Addr base = 0;
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  for (ptrdiff_t next = 0; (next = dwarf_ranges(&die, next, &base, &begin, &end)) > 0;) {
    // Linkers leave the code that they discard at address 0 or 1, on top of the code that they keep.
    if (begin > 1 && begin < end) ranges.push_back({begin, end, die});
  }
}

void sort_die_ranges(DieRanges& ranges) {
  // Every unit that used an inline function claims it, and the linker kept the first unit's copy.
  std::ranges::stable_sort(ranges, {}, &DebugInfo::Range::begin);
  const auto repeats = std::ranges::unique(ranges, {}, &DebugInfo::Range::begin);
  ranges.erase(repeats.begin(), repeats.end());
}

std::optional<Dwarf_Die> die_holding(const DieRanges& ranges, Dwarf_Addr address) {
  const auto after = std::ranges::upper_bound(ranges, address, {}, &DebugInfo::Range::begin);
  if (after == ranges.begin() || address >= std::prev(after)->end) return std::nullopt;
  return std::prev(after)->die;
}

std::optional<Dwarf_Die> scope_holding(Dwarf_Die parent, Dwarf_Addr address) {
  Dwarf_Die child;
  for (int status = dwarf_child(&parent, &child); status == 0; status = dwarf_siblingof(&child, &child)) {
    if (dwarf_haspc(&child, address) == 1) return child;
  }
  return std::nullopt;
}

// The function, then each call inlined into it on the way to the address.
std::vector<Dwarf_Die> inline_chain(Dwarf_Die function, Dwarf_Addr address) {
  std::vector<Dwarf_Die> chain = {function};
  std::optional<Dwarf_Die> scope = scope_holding(function, address);
  for (size_t depth = 0; scope && depth < kScopeDepthLimit; ++depth) {
    if (dwarf_tag(&*scope) == DW_TAG_inlined_subroutine) chain.push_back(*scope);
    scope = scope_holding(*scope, address);
  }
  return chain;
}

std::string die_name(Dwarf_Die& die) {
  for (const unsigned kind : {DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name}) {
    Dwarf_Attribute attribute;
    if (const char* name = dwarf_formstring(dwarf_attr_integrate(&die, kind, &attribute))) return name;
  }
  return {};
}

Frame line_table_position(Dwarf_Die& unit, Dwarf_Addr address) {
  Dwarf_Line* row = dwarf_getsrc_die(&unit, address);
  const char* file = dwarf_linesrc(row, nullptr, nullptr);
  int line = 0;
  if (file == nullptr || dwarf_lineno(row, &line) != 0) return {};
  return {.file = file, .line = static_cast<uint32_t>(line)};
}

Frame call_site_position(Dwarf_Die& unit, Dwarf_Die& call) {
  Dwarf_Attribute attribute;
  Dwarf_Word index = 0;
  Dwarf_Word line = 0;
  Dwarf_Files* files = nullptr;
  if (dwarf_formudata(dwarf_attr(&call, DW_AT_call_file, &attribute), &index) != 0 ||
      dwarf_formudata(dwarf_attr(&call, DW_AT_call_line, &attribute), &line) != 0 ||
      dwarf_getsrcfiles(&unit, &files, nullptr) != 0) {
    return {};
  }
  const char* file = dwarf_filesrc(files, index, nullptr, nullptr);
  return file == nullptr ? Frame{} : Frame{.file = file, .line = static_cast<uint32_t>(line)};
}

// libdw opens the file of shared DWARF that this one names, and would wait for ever on a pipe.
bool links_to_special_file(Dwarf* dwarf) {
  const char* path = nullptr;
  const void* build_id = nullptr;
  struct stat status {};
  return dwelf_dwarf_gnu_debugaltlink(dwarf, &path, &build_id) > 0 && stat(path, &status) == 0 &&
         !S_ISREG(status.st_mode);
}

}  // namespace

std::unique_ptr<DebugInfo> DebugInfo::open(const ElfFile& file) {
  // Plain libdw, because libdwfl would ask a debuginfod server for what is missing.
  Dwarf* dwarf = dwarf_begin_elf(file.handle(), DWARF_C_READ, nullptr);
  if (dwarf != nullptr && !links_to_special_file(dwarf)) return std::make_unique<DebugInfo>(dwarf);
  dwarf_end(dwarf);
  return nullptr;
}

DebugInfo::DebugInfo(Dwarf* dwarf) : dwarf_(dwarf) {
  // The units are asked for their own ranges: .debug_aranges is often missing, or covers only some objects.
  Dwarf_Die die;
  for (Dwarf_CU* unit = nullptr; dwarf_get_units(dwarf, unit, &unit, nullptr, nullptr, &die, nullptr) == 0;) {
    if (die.addr != nullptr) add_die_ranges(die, units_);
  }
  sort_die_ranges(units_);
}

DebugInfo::~DebugInfo() { dwarf_end(dwarf_); }

const DieRanges& DebugInfo::functions_of(Dwarf_Die& unit) {
  const auto [entry, fresh] = functions_.try_emplace(dwarf_dieoffset(&unit));
  if (fresh) {
    const auto collect = [](Dwarf_Die* function, void* ranges) -> int {
      add_die_ranges(*function, *static_cast<DieRanges*>(ranges));
      return DWARF_CB_OK;
    };
    dwarf_getfuncs(&unit, collect, &entry->second, 0);
    sort_die_ranges(entry->second);
  }
  return entry->second;
}

Stack DebugInfo::frames_at(uint64_t address) {
  std::optional<Dwarf_Die> unit = die_holding(units_, address);
  if (!unit) return {};
  Stack frames = {line_table_position(*unit, address)};
  const std::optional<Dwarf_Die> function = die_holding(functions_of(*unit), address);
  if (!function) return frames;

  std::vector<Dwarf_Die> chain = inline_chain(*function, address);
  for (; chain.size() > 1; chain.pop_back()) {
    frames.back().function = die_name(chain.back());
    frames.back().inlined = true;
    frames.push_back(call_site_position(*unit, chain.back()));
  }
  frames.back().function = die_name(chain.back());
  return frames;
}

}  // namespace cudatrace
