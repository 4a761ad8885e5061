#include "shim/base/elf.h"

#include <sys/mman.h>

#include <algorithm>

#include "shim/arch/machine.h"
#include "shim/base/memory.h"
#include "shim/base/text.h"

namespace cudatrace::shim {
namespace {

uint32_t gnu_hash(const char* name) {
  uint32_t hash = 5381;
  for (; *name != '\0'; ++name) hash = hash * 33 + static_cast<unsigned char>(*name);
  return hash;
}

uint32_t classic_hash(const char* name) {
  uint32_t hash = 0;
  for (; *name != '\0'; ++name) {
    hash = (hash << 4) + static_cast<unsigned char>(*name);
    hash = (hash ^ (hash & 0xf0000000) >> 24) & 0x0fffffff;
  }
  return hash;
}

}  // namespace

LoadedElf::LoadedElf(const dl_phdr_info& info)
    : path_(info.dlpi_name != nullptr ? info.dlpi_name : ""),
      bias_(info.dlpi_addr),
      begin_(UINT64_MAX),
      segments_(info.dlpi_phdr, info.dlpi_phnum) {
  for (const Elf64_Phdr& segment : segments_) {
    if (segment.p_type == PT_DYNAMIC) dynamic_ = pointer<const Elf64_Dyn>(bias_ + segment.p_vaddr);
    if (segment.p_type != PT_LOAD) continue;
    begin_ = std::min(begin_, bias_ + segment.p_vaddr);
    end_ = std::max(end_, bias_ + segment.p_vaddr + segment.p_memsz);
  }
  if (dynamic_ != nullptr) read_dynamic(dynamic_);
}

void LoadedElf::read_dynamic(const Elf64_Dyn* dynamic) {
  std::array<uint64_t, DT_NUM> plain{};
  uint64_t relative_count = 0;
  // The loader adds the bias to some entries in place, and to none in a read-only section.
  const auto placed = [this](uint64_t value) { return value == 0 || contains(value) ? value : value + bias_; };
  for (; dynamic->d_tag != DT_NULL; ++dynamic) {
    const uint64_t value = dynamic->d_un.d_val;
    if (dynamic->d_tag > 0 && dynamic->d_tag < DT_NUM) plain[dynamic->d_tag] = value;
    if (dynamic->d_tag == DT_GNU_HASH) gnu_hash_ = pointer<const uint32_t>(placed(value));
    if (dynamic->d_tag == DT_VERSYM) versions_ = pointer<const Elf64_Half>(placed(value));
    if (dynamic->d_tag == DT_VERDEF) version_definitions_ = placed(value);
    if (dynamic->d_tag == DT_VERNEED) version_needs_ = placed(value);
    if (dynamic->d_tag == DT_RELACOUNT) relative_count = value;
  }
  strings_ = pointer<const char>(placed(plain[DT_STRTAB]));
  symbols_ = pointer<const Elf64_Sym>(placed(plain[DT_SYMTAB]));
  classic_hash_ = pointer<const uint32_t>(placed(plain[DT_HASH]));
  if (plain[DT_SONAME] != 0) soname_ = strings_ + plain[DT_SONAME];
  relocations_ = {pointer<const Elf64_Rela>(placed(plain[DT_RELA])), plain[DT_RELASZ] / sizeof(Elf64_Rela)};
  relocations_ = relocations_.subspan(std::min(relative_count, relocations_.size()));
  call_relocations_ = {pointer<const Elf64_Rela>(placed(plain[DT_JMPREL])), plain[DT_PLTRELSZ] / sizeof(Elf64_Rela)};
}

unsigned LoadedElf::flags_at(uint64_t where) const {
  const auto found = std::ranges::find_if(segments_, [&](const Elf64_Phdr& segment) {
    return segment.p_type == PT_LOAD && where - bias_ - segment.p_vaddr < segment.p_memsz;
  });
  return found != segments_.end() ? found->p_flags : 0;
}

bool LoadedElf::is_writable(uint64_t where) const { return (flags_at(where) & PF_W) != 0; }

bool LoadedElf::is_shim() const { return contains(address(&gnu_hash)); }

std::span<const char> LoadedElf::build_id() const {
  for (const Elf64_Phdr& segment : segments_) {
    const uint64_t end = bias_ + segment.p_vaddr + segment.p_filesz;
    if (segment.p_type != PT_NOTE || !contains(bias_ + segment.p_vaddr) || end > end_) continue;
    const uint64_t mask = segment.p_align == 8 ? 7 : 3;
    for (uint64_t at = bias_ + segment.p_vaddr; at + sizeof(Elf64_Nhdr) <= end;) {
      const auto& note = *pointer<const Elf64_Nhdr>(at);
      const uint64_t contents = (at + sizeof note + note.n_namesz + mask) & ~mask;
      if (contents + note.n_descsz > end) break;
      if (note.n_type == NT_GNU_BUILD_ID && note.n_namesz == 4 && equal(pointer<const char>(at + sizeof note), "GNU")) {
        return {pointer<const char>(contents), note.n_descsz};
      }
      at = (contents + note.n_descsz + mask) & ~mask;
    }
  }
  return {};
}

bool LoadedElf::needs(const LoadedElf& other) const {
  for (const Elf64_Dyn* entry = dynamic_; entry != nullptr && entry->d_tag != DT_NULL; ++entry) {
    if (entry->d_tag != DT_NEEDED) continue;
    const char* name = base_name(strings_ + entry->d_un.d_val);
    if (equal(name, other.soname_) || equal(name, base_name(other.path_))) return true;
  }
  return false;
}

const char* LoadedElf::version_of(uint32_t symbol) const {
  const unsigned index = versions_ != nullptr ? versions_[symbol] & 0x7fff : 0;
  if (index <= VER_NDX_GLOBAL) return "";
  for (uint64_t at = version_definitions_; at != 0;) {
    const auto& definition = *pointer<const Elf64_Verdef>(at);
    if (definition.vd_ndx == index) return strings_ + pointer<const Elf64_Verdaux>(at + definition.vd_aux)->vda_name;
    at = definition.vd_next != 0 ? at + definition.vd_next : 0;
  }
  for (uint64_t at = version_needs_; at != 0;) {
    const auto& file = *pointer<const Elf64_Verneed>(at);
    uint64_t next = at + file.vn_aux;
    for (unsigned i = 0; i < file.vn_cnt; ++i) {
      const auto& need = *pointer<const Elf64_Vernaux>(next);
      if ((need.vna_other & 0x7fff) == index) return strings_ + need.vna_name;
      next += need.vna_next;
    }
    at = file.vn_next != 0 ? at + file.vn_next : 0;
  }
  return "";
}

bool LoadedElf::defines(uint32_t symbol, const char* name, const char* version) const {
  return symbols_[symbol].st_shndx != SHN_UNDEF && equal(strings_ + symbols_[symbol].st_name, name) &&
         (*version == '\0' || equal(version_of(symbol), version));
}

uint32_t LoadedElf::look_up(const char* name, const char* version) const {
  if (gnu_hash_ != nullptr && gnu_hash_[0] != 0) {
    const uint32_t hash = gnu_hash(name);
    const uint32_t* buckets = gnu_hash_ + 4 + 2 * size_t{gnu_hash_[2]};
    const uint32_t* hashes = buckets + gnu_hash_[0];
    for (uint32_t symbol = buckets[hash % gnu_hash_[0]]; symbol != 0; ++symbol) {
      const uint32_t stored = hashes[symbol - gnu_hash_[1]];
      if ((stored | 1) == (hash | 1) && defines(symbol, name, version)) return symbol;
      if ((stored & 1) != 0) break;
    }
  } else if (classic_hash_ != nullptr && classic_hash_[0] != 0) {
    const uint32_t* chains = classic_hash_ + 2 + classic_hash_[0];
    for (uint32_t symbol = classic_hash_[2 + classic_hash(name) % classic_hash_[0]]; symbol != 0;) {
      if (defines(symbol, name, version)) return symbol;
      symbol = chains[symbol];
    }
  }
  return 0;
}

LoadedElf::Symbol LoadedElf::find(const char* name, const char* version) const {
  const uint32_t index = look_up(name, version);
  if (index == 0) return {};
  const Elf64_Sym& symbol = symbols_[index];
  return {bias_ + symbol.st_value, symbol.st_size, ELF64_ST_TYPE(symbol.st_info) == STT_FUNC};
}

bool LoadedElf::has_import(bool (*accepts)(const char* name), bool weak_only) const {
  // Imports come before the symbols that a GNU hash table covers. A classic table has the count of all.
  uint32_t count = classic_hash_ != nullptr ? classic_hash_[1] : 0;
  if (gnu_hash_ != nullptr) count = gnu_hash_[1];
  if (count <= 1) {  // a table with no symbols of its own does not say
    bool found = false;
    for_each_import(
        [&](const Import& import) { found = found || ((import.is_weak || !weak_only) && accepts(import.name)); });
    return found;
  }
  return std::any_of(symbols_, symbols_ + count, [&](const Elf64_Sym& symbol) {
    return (ELF64_ST_BIND(symbol.st_info) == STB_WEAK || !weak_only) && symbol.st_shndx == SHN_UNDEF &&
           accepts(strings_ + symbol.st_name);
  });
}

bool LoadedElf::binds_symbol(const Elf64_Rela& relocation) {
  return arch::binds_symbol(ELF64_R_TYPE(relocation.r_info)) && relocation.r_addend == 0;
}

LoadedElf::Import LoadedElf::import_of(const Elf64_Rela& relocation) const {
  const uint32_t index = ELF64_R_SYM(relocation.r_info);
  return {strings_ + symbols_[index].st_name, version_of(index), pointer<uint64_t>(bias_ + relocation.r_offset),
          ELF64_ST_BIND(symbols_[index].st_info) == STB_WEAK};
}

uint64_t LoadedElf::unwind_tables() const {
  const auto segment = std::ranges::find(segments_, Elf64_Word{PT_GNU_EH_FRAME}, &Elf64_Phdr::p_type);
  return segment != segments_.end() ? bias_ + segment->p_vaddr : 0;
}

std::span<const char> LoadedElf::sealed_pages() const {
  const auto segment = std::ranges::find(segments_, Elf64_Word{PT_GNU_RELRO}, &Elf64_Phdr::p_type);
  if (segment == segments_.end()) return {};
  const uint64_t begin = bias_ + segment->p_vaddr;
  return {pointer<const char>(page_of(begin)), page_of(begin + segment->p_memsz) - page_of(begin)};
}

bool LoadedElf::is_being_relocated() const {
  return !sealed_pages().empty() && page_is_writable(address(sealed_pages().data()));
}

void LoadedElf::redirect(const Import& import, uint64_t target) const {
  const uint64_t slot = address(import.slot);
  const bool sealed = slot - address(sealed_pages().data()) < sealed_pages().size();
  if (!is_writable(slot) || slot % sizeof target != 0 || *import.slot == target) return;
  const LoaderVisit alone;  // Another thread could seal the page again before the store.
  void* page = pointer<void>(page_of(slot));
  if (sealed && mprotect(page, page_size(), PROT_READ | PROT_WRITE) != 0) return;
  shared(*import.slot).store(target, std::memory_order_release);
  if (sealed) mprotect(page, page_size(), PROT_READ);
}

void LoadedElf::relabel(const char* name, const char* version, unsigned binding, unsigned type) const {
  const uint32_t index = look_up(name, version);
  const uint64_t label = address(&symbols_[index].st_info);
  const int protection =
      PROT_READ | (is_writable(label) ? PROT_WRITE : 0) | ((flags_at(label) & PF_X) != 0 ? PROT_EXEC : 0);
  const LoaderVisit alone;
  void* page = pointer<void>(page_of(label));
  if (index == 0 || mprotect(page, page_size(), protection | PROT_WRITE) != 0) return;
  shared(*pointer<unsigned char>(label)).store(ELF64_ST_INFO(binding, type), std::memory_order_release);
  mprotect(page, page_size(), protection);
}

LoadedElf loaded_at(uint64_t where) {
  LoadedElf found;
  for_each_loaded([&](const dl_phdr_info& info) {
    const std::span segments(info.dlpi_phdr, info.dlpi_phnum);
    if (std::ranges::any_of(segments, [&](const Elf64_Phdr& segment) {
          return segment.p_type == PT_LOAD && where - info.dlpi_addr - segment.p_vaddr < segment.p_memsz;
        })) {
      found = LoadedElf(info);
    }
    return static_cast<bool>(found);
  });
  return found;
}

}  // namespace cudatrace::shim
