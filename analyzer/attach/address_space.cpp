#include "analyzer/attach/address_space.h"

#include <dwarf.h>
#include <elfutils/libdwfl.h>
#include <sys/uio.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "analyzer/attach/procfs.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// The module's user data is the pid. libdw reads a deleted file, and the vDSO, from the process's memory.
int open_loaded_file(Dwfl_Module* module, void** pid, const char* name, Dwarf_Addr base, char** opened, Elf** elf) {
  const std::string path =
      *name == '/' ? procfs::reachable_path(static_cast<pid_t>(reinterpret_cast<intptr_t>(*pid)), name) : name;
  return dwfl_linux_proc_find_elf(module, pid, path.c_str(), base, opened, elf);
}

// libdw's own search may ask a server, while the other process stands still.
int open_no_debug_file(Dwfl_Module* /*module*/, void** /*data*/, const char* /*name*/, Dwarf_Addr /*base*/,
                       const char* /*file*/, const char* /*link*/, GElf_Word /*checksum*/, char** /*opened*/) {
  return -1;
}

constexpr Dwfl_Callbacks kLiveProcess{.find_elf = open_loaded_file, .find_debuginfo = open_no_debug_file};

template <class Visit>
void for_each_module(Dwfl* dwfl, Visit visit) {
  const auto call = [](Dwfl_Module* module, void** data, const char*, Dwarf_Addr, void* visitor) -> int {
    (*static_cast<Visit*>(visitor))(module, *data);
    return DWARF_CB_OK;
  };
  dwfl_getmodules(dwfl, call, &visit, 0);
}

FrameRule rule_of(Dwarf_Frame* frame, Dwarf_Addr bias) {
  FrameRule rule;
  const int return_address = dwarf_frame_info(frame, &rule.begin, &rule.end, nullptr);
  rule.begin += bias;
  rule.end += bias;
  Dwarf_Op* steps = nullptr;
  size_t count = 0;
  if (dwarf_frame_cfa(frame, &steps, &count) == 0 && count == 1 && steps->atom == DW_OP_bregx) {
    rule.base_register = static_cast<int>(steps->number);
    rule.base_offset = static_cast<int64_t>(steps->number2);
  }
  for (int number = 0; number <= return_address; ++number) {
    std::array<Dwarf_Op, 3> room{};
    if (dwarf_frame_register(frame, number, room.data(), &steps, &count) != 0) continue;
    if (number == return_address) rule.is_outermost = count == 0 && steps != nullptr;
    if (count == 2 && steps[0].atom == DW_OP_call_frame_cfa && static_cast<int64_t>(steps[1].number) < 0) {
      rule.saved_bytes = std::max(rule.saved_bytes, -steps[1].number);
    }
  }
  return rule;
}

}  // namespace

std::string_view LoadedFile::path() const {
  return dwfl_module_info(module_, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr, nullptr);
}

uint64_t LoadedFile::bias() const {
  GElf_Addr bias = 0;
  dwfl_module_getelf(module_, &bias);
  return bias;
}

std::string LoadedFile::build_id() const {
  GElf_Addr unused = 0;
  dwfl_module_getelf(module_, &unused);
  const unsigned char* bits = nullptr;
  const int size = dwfl_module_build_id(module_, &bits, &unused);
  return size > 0 ? hexadecimal({reinterpret_cast<const char*>(bits), static_cast<size_t>(size)}) : "";
}

std::optional<LoadedFile::Symbol> LoadedFile::find(std::string_view name) const {
  const int count = dwfl_module_getsymtab(module_);
  for (int i = dwfl_module_getsymtab_first_global(module_); i < count; ++i) {
    GElf_Sym symbol;
    GElf_Addr address = 0;
    const char* text = dwfl_module_getsym_info(module_, i, &symbol, &address, nullptr, nullptr, nullptr);
    if (text == nullptr || symbol.st_shndx == SHN_UNDEF) continue;
    // A full symbol table spells the version after the name.
    if (const std::string_view spelled = text; spelled.substr(0, spelled.find('@')) != name) continue;
    return Symbol{GELF_ST_TYPE(symbol.st_info) == STT_TLS ? symbol.st_value : address, symbol.st_size};
  }
  return std::nullopt;
}

uint64_t LoadedFile::end_of_code() const {
  GElf_Addr bias = 0;
  Elf* elf = dwfl_module_getelf(module_, &bias);
  uint64_t end = 0;
  GElf_Phdr segment;
  for (int i = 0; gelf_getphdr(elf, i, &segment) != nullptr; ++i) {
    if (segment.p_type == PT_LOAD && (segment.p_flags & PF_X) != 0) end = bias + segment.p_vaddr + segment.p_memsz;
  }
  return end;
}

AddressSpace::AddressSpace(pid_t pid) : pid_(pid), dwfl_(dwfl_begin(&kLiveProcess), dwfl_end) { refresh(); }

void AddressSpace::refresh() {
  dwfl_report_begin(dwfl_.get());
  dwfl_linux_proc_report(dwfl_.get(), pid_);
  dwfl_report_end(dwfl_.get(), nullptr, nullptr);
  for_each_module(dwfl_.get(), [&](Dwfl_Module*, void*& data) { data = reinterpret_cast<void*>(intptr_t{pid_}); });
  if (dwfl_pid(dwfl_.get()) != pid_) prepare_unwinding();
}

// libdw's own way into a live process needs ptrace. Here it is shown one thread, with the registers given to unwind().
void AddressSpace::prepare_unwinding() {
  static constexpr Dwfl_Thread_Callbacks kCallbacks{
      .next_thread = [](Dwfl*, void*, void**) -> pid_t { return 0; },
      .get_thread =
          [](Dwfl*, pid_t, void* self, void** thread_data) {
            *thread_data = self;
            return true;
          },
      .memory_read =
          [](Dwfl*, Dwarf_Addr address, Dwarf_Word* word, void* self) {
            auto& space = *static_cast<AddressSpace*>(self);
            space.last_read_ = address;
            const size_t size = space.read(address, sizeof *word).copy(reinterpret_cast<char*>(word), sizeof *word);
            if (size == sizeof *word) *word = machine::without_signature(*word);
            return size == sizeof *word;
          },
      .set_initial_registers =
          [](Dwfl_Thread* thread, void* self) {
            const machine::FrameRegisters& registers = static_cast<AddressSpace*>(self)->unwound_from_;
            for (const auto& [number, value] : registers.by_dwarf_number) {
              dwfl_thread_state_registers(thread, number, 1, &value);
            }
            dwfl_thread_state_register_pc(thread, registers.instruction_pointer);
            return true;
          }};
  dwfl_attach_state(dwfl_.get(), nullptr, pid_, &kCallbacks, this);
}

std::vector<LoadedFile> AddressSpace::files() const {
  std::vector<LoadedFile> all;
  for_each_module(dwfl_.get(), [&](Dwfl_Module* module, void*) { all.emplace_back(module); });
  return all;
}

std::optional<LoadedFile> AddressSpace::file_named(std::string_view prefix) const {
  for (const LoadedFile& file : files()) {
    if (base_name(file.path()).starts_with(prefix)) return file;
  }
  return std::nullopt;
}

std::optional<LoadedFile> AddressSpace::file_at(uint64_t address) const {
  Dwfl_Module* module = dwfl_addrmodule(dwfl_.get(), address);
  Dwarf_Addr begin = 0;
  Dwarf_Addr end = 0;
  // libdw answers with the last file for any address above it.
  dwfl_module_info(module, nullptr, &begin, &end, nullptr, nullptr, nullptr, nullptr);
  return begin <= address && address < end ? std::optional(LoadedFile(module)) : std::nullopt;
}

std::optional<FrameRule> AddressSpace::rule_at(uint64_t instruction) const {
  for (const auto table_of : {dwfl_module_eh_cfi, dwfl_module_dwarf_cfi}) {
    Dwarf_Addr bias = 0;
    Dwarf_CFI* table = table_of(dwfl_addrmodule(dwfl_.get(), instruction), &bias);
    Dwarf_Frame* frame = nullptr;
    if (dwarf_cfi_addrframe(table, instruction - bias, &frame) != 0) continue;
    const std::unique_ptr<Dwarf_Frame, void (*)(void*)> owner(frame, std::free);
    return rule_of(frame, bias);
  }
  return std::nullopt;
}

std::vector<NativeFrame> AddressSpace::unwind(const machine::FrameRegisters& registers) {
  unwound_from_ = registers;
  last_read_ = registers.by_dwarf_number.at(machine::kDwarfStackPointer) - sizeof(uint64_t);
  std::vector<NativeFrame> frames;
  auto add = [&](Dwfl_Frame* state) {
    // libdw tells a frame's registers only from 0.188, but the last word that it read to get here is the return
    // address.
    NativeFrame frame{.stack_pointer = last_read_ + sizeof(uint64_t)};
    bool is_exact = false;
    if (!dwfl_frame_pc(state, &frame.address, &is_exact)) return DWARF_CB_ABORT;
    if (is_exact) frame.kind = AddressKind::exact;
    frame.file = file_at(frame.address);
    frames.push_back(frame);
    return frames.size() < kMostFrames ? DWARF_CB_OK : DWARF_CB_ABORT;
  };
  const auto call = [](Dwfl_Frame* state, void* visit) -> int { return (*static_cast<decltype(add)*>(visit))(state); };
  dwfl_getthread_frames(dwfl_.get(), pid_, call, &add);
  return frames;
}

std::string AddressSpace::read(uint64_t address, size_t size) const {
  std::string bytes(size, '\0');
  const iovec here{bytes.data(), size};
  const iovec there{reinterpret_cast<void*>(address), size};
  bytes.resize(std::max<ssize_t>(process_vm_readv(pid_, &here, 1, &there, 1, 0), 0));
  return bytes;
}

}  // namespace cudatrace
