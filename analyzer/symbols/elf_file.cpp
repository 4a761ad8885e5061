#include "analyzer/symbols/elf_file.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <fmt/core.h>
#include <gelf.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>

namespace cudatrace {
namespace {

Elf_Scn* section_of_type(Elf* elf, uint32_t type) {
  for (Elf_Scn* section = elf_nextscn(elf, nullptr); section != nullptr; section = elf_nextscn(elf, section)) {
    GElf_Shdr header;
    if (gelf_getshdr(section, &header) != nullptr && header.sh_type == type) return section;
  }
  return nullptr;
}

std::vector<ElfFile::Function> sorted_functions(Elf* elf) {
  Elf_Scn* table = section_of_type(elf, SHT_SYMTAB);
  if (table == nullptr) table = section_of_type(elf, SHT_DYNSYM);
  GElf_Shdr header;
  if (table == nullptr || gelf_getshdr(table, &header) == nullptr) return {};

  std::vector<ElfFile::Function> functions;
  Elf_Data* data = elf_getdata(table, nullptr);
  GElf_Sym symbol;
  for (int i = 0; gelf_getsym(data, i, &symbol) != nullptr; ++i) {
    if (GELF_ST_TYPE(symbol.st_info) != STT_FUNC || symbol.st_shndx == SHN_UNDEF || symbol.st_size == 0) continue;
    if (const char* name = elf_strptr(elf, header.sh_link, symbol.st_name)) {
      functions.push_back({symbol.st_value, symbol.st_size, name, GELF_ST_BIND(symbol.st_info) == STB_GLOBAL});
    }
  }
  // A look-up takes the last of several names for one address, so the global one goes last.
  std::stable_sort(functions.begin(), functions.end(), [](const auto& a, const auto& b) {
    return a.address != b.address ? a.address < b.address : !a.global && b.global;
  });
  return functions;
}

}  // namespace

std::unique_ptr<ElfFile> ElfFile::open(const std::string& path) {
  static const bool ready = elf_version(EV_CURRENT) != EV_NONE;
  // The path comes from a trace. Merely opening a device or a pipe can block or have effects.
  struct stat status {};
  if (!ready || stat(path.c_str(), &status) != 0 || !S_ISREG(status.st_mode) || status.st_size < EI_NIDENT) {
    return nullptr;
  }
  const int descriptor = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK | O_NOCTTY);
  if (descriptor < 0) return nullptr;
  Elf* elf = elf_begin(descriptor, ELF_C_READ_MMAP, nullptr);
  // Letting go of the descriptor keeps a job with thousands of binaries under the limit on open files.
  const bool usable = elf_kind(elf) == ELF_K_ELF && elf_cntl(elf, ELF_C_FDREAD) == 0;
  close(descriptor);
  if (!usable) {
    elf_end(elf);
    return nullptr;
  }
  return std::make_unique<ElfFile>(elf, status.st_size,
                                   status.st_mtim.tv_sec * 1'000'000'000ULL + status.st_mtim.tv_nsec);
}

ElfFile::~ElfFile() { elf_end(elf_); }

std::string ElfFile::build_id() const {
  const void* bytes = nullptr;
  const ssize_t size = dwelf_elf_gnu_build_id(elf_, &bytes);
  return size > 0 ? build_id_text({static_cast<const char*>(bytes), static_cast<size_t>(size)}) : "";
}

bool ElfFile::has_symbol_table() const { return section_of_type(elf_, SHT_SYMTAB) != nullptr; }

const ElfFile::Function* ElfFile::function_holding(uint64_t address) {
  if (!functions_) functions_ = sorted_functions(elf_);
  const auto after = std::ranges::upper_bound(*functions_, address, {}, &Function::address);
  if (after == functions_->begin()) return nullptr;
  const Function& nearest = *std::prev(after);
  return address - nearest.address < nearest.size ? &nearest : nullptr;
}

std::string build_id_text(std::string_view bytes) {
  std::string text;
  for (const char byte : bytes) text += fmt::format("{:02x}", static_cast<unsigned char>(byte));
  return text;
}

}  // namespace cudatrace
