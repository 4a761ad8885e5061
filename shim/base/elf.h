// The loaded executables and libraries, read straight from memory. Unlike dlsym this takes no loader lock that a
// constructor could hold, and leaves the program's pending dlerror alone.
#pragma once

#include <link.h>

#include <cstdint>
#include <span>

#include "shim/base/guest.h"
#include "shim/base/link_map.h"

namespace cudatrace::shim {

class LoadedElf {
 public:
  struct Symbol {
    uint64_t address = 0;
    uint64_t size = 0;
    bool is_function = false;
  };

  LoadedElf() = default;
  explicit LoadedElf(const dl_phdr_info& info);

  explicit operator bool() const { return !segments_.empty(); }
  [[nodiscard]] const char* path() const { return path_; }  // empty for the executable
  [[nodiscard]] const char* soname() const { return soname_; }
  [[nodiscard]] uint64_t bias() const { return bias_; }
  [[nodiscard]] uint64_t begin() const { return begin_; }
  [[nodiscard]] uint64_t end() const { return end_; }
  [[nodiscard]] bool contains(uint64_t where) const { return where >= begin_ && where < end_; }
  [[nodiscard]] bool is_writable(uint64_t where) const;  // as it was linked
  [[nodiscard]] bool is_shim() const;
  // The loader's last step is to make a part of it read-only. False for a file that has no such part.
  [[nodiscard]] bool is_being_relocated() const;
  [[nodiscard]] std::span<const char> build_id() const;
  [[nodiscard]] uint64_t unwind_tables() const;  // the address of its .eh_frame_hdr, or 0
  [[nodiscard]] bool needs(const LoadedElf& other) const;

  // Its own definition of the name. With a version, only one of exactly that version.
  [[nodiscard]] Symbol find(const char* name, const char* version = "") const;

  // The same into a typed pointer. False when there is none.
  template <class Target>
  bool find_into(Target*& target, const char* name) const {
    target = pointer<Target>(find(name).address);
    return target != nullptr;
  }

  // Whether it refers to a name that the predicate accepts. It is much faster than for_each_import.
  [[nodiscard]] bool has_import(bool (*accepts)(const char* name), bool weak_only = false) const;
  [[nodiscard]] bool has_weak_import(bool (*accepts)(const char* name)) const { return has_import(accepts, true); }

  // A word that the loader fills with the address of a named symbol.
  struct Import {
    const char* name;
    const char* version;  // empty for none
    uint64_t* slot;
    bool is_weak;
  };

  template <class Visit>
  void for_each_import(Visit visit) const {
    for (const std::span<const Elf64_Rela> table : {relocations_, call_relocations_}) {
      for (const Elf64_Rela& relocation : table) {
        if (binds_symbol(relocation)) visit(import_of(relocation));
      }
    }
  }

  // Only under a LoaderPause, unless the object is the executable or one that the shim has opened.
  void redirect(const Import& import, uint64_t target) const;

  // Changes how the loader sees one of its definitions from now on. It does nothing where the system forbids that.
  void relabel(const char* name, const char* version, unsigned binding, unsigned type) const;

 private:
  [[nodiscard]] unsigned flags_at(uint64_t where) const;
  [[nodiscard]] std::span<const char> sealed_pages() const;
  static bool binds_symbol(const Elf64_Rela& relocation);
  void read_dynamic(const Elf64_Dyn* dynamic);
  [[nodiscard]] Import import_of(const Elf64_Rela& relocation) const;
  [[nodiscard]] const char* version_of(uint32_t symbol) const;
  [[nodiscard]] bool defines(uint32_t symbol, const char* name, const char* version) const;
  [[nodiscard]] uint32_t look_up(const char* name, const char* version) const;

  const char* path_ = "";
  const char* soname_ = "";
  uint64_t bias_ = 0;
  uint64_t begin_ = 0;
  uint64_t end_ = 0;
  std::span<const Elf64_Phdr> segments_;
  const Elf64_Dyn* dynamic_ = nullptr;
  const char* strings_ = nullptr;
  const Elf64_Sym* symbols_ = nullptr;
  const uint32_t* gnu_hash_ = nullptr;
  const uint32_t* classic_hash_ = nullptr;
  const Elf64_Half* versions_ = nullptr;
  uint64_t version_definitions_ = 0;
  uint64_t version_needs_ = 0;
  std::span<const Elf64_Rela> relocations_;
  std::span<const Elf64_Rela> call_relocations_;
};

// The first loaded object that the predicate accepts, other than the shim.
template <class Accepts>
LoadedElf first_loaded(Accepts accepts) {
  LoadedElf found;
  for_each_loaded([&](const dl_phdr_info& info) {
    const LoadedElf object(info);
    if (!object.is_shim() && accepts(object)) found = object;
    return static_cast<bool>(found);
  });
  return found;
}

// Visits the objects, other than the shim, that were loaded since LoadCounts::added was `added_before`. They are the
// last in the loader's list.
template <class Visit>
void for_each_new(uint64_t added_before, Visit visit) {
  const LoaderVisit unchanging;
  const uint64_t added = load_counts().added;
  if (added <= added_before) return;
  uint64_t left = 0;
  for_each_loaded([&](const dl_phdr_info&) { return ++left == 0; });
  for_each_loaded([&](const dl_phdr_info& info) {
    if (left-- > added - added_before) return false;
    if (const LoadedElf object(info); !object.is_shim()) visit(object);
    return false;
  });
}

LoadedElf loaded_at(uint64_t where);

}  // namespace cudatrace::shim
