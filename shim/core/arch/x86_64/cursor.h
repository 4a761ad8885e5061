// A private copy of libunwind, with the shim's own ways to read memory and to list libraries.
#pragma once

#define UNW_LOCAL_ONLY
#include <libunwind.h>

#include "shim/base/elf.h"
#include "shim/base/libc.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {

using ReadWord = bool (*)(uint64_t where, uint64_t& value);

struct Libunwind {
  decltype(&unw_init_local) init_local;
  decltype(&unw_step) step;
  decltype(&unw_get_reg) get_reg;
  decltype(&unw_flush_cache) flush_cache;
  unw_addr_space_t space;
};

inline constinit Libunwind libunwind{};
inline constinit ReadWord read_for_unwinder = nullptr;

// In place of libunwind's own, which checks addresses by writing them to a pipe that the program may have closed.
inline int access_memory(unw_addr_space_t /*space*/, unw_word_t where, unw_word_t* value, int write,
                         void* /*argument*/) {
  return write == 0 && read_for_unwinder(where, *value) ? 0 : -UNW_EINVAL;
}

inline int refuse() { return -1; }
inline int do_nothing() { return 0; }

// What libunwind gets in place of a function of libc; 0 to leave it. It may open no pipe. A walk holds a LoaderVisit
// and blocks signals, so it needs no lock of its own, which a forked child could find taken.
inline uint64_t stand_in_for(std::string_view name) {
  if (name == "pipe" || name == "pipe2") return address(&refuse);
  if (name == "pthread_mutex_lock" || name == "pthread_mutex_unlock" || name == "sigprocmask")
    return address(&do_nothing);
  return name == "dl_iterate_phdr" ? address(&iterate_loaded) : 0;
}

// libunwind's header defines each name as a macro for a symbol that has the processor in it.
#define CUDATRACE_QUOTE(symbol) #symbol
#define CUDATRACE_SYMBOL_OF(name) CUDATRACE_QUOTE(name)

// The last file is libunwind, and those before it are the libraries that it needs.
inline LoadedElf open_unwinder_files() {
  uint64_t inside = 0;
  for (std::string_view files = CUDATRACE_UNWIND_FILES; !files.empty();) {
    Path path = shim_path();
    path.cut(base_name(path.c_str()) - path.c_str()) << "cudatrace/" << take(files, ' ');
    inside = open_library(path.c_str(), RTLD_NOW);
    if (inside == 0) return {};
  }
  return loaded_at(inside);
}

inline bool open_unwinder(ReadWord read) {
  read_for_unwinder = read;
  const LoadedElf unwinder = open_unwinder_files();
  unw_addr_space_t* space = nullptr;
  decltype(&unw_get_accessors) get_accessors = nullptr;
  decltype(&unw_set_cache_size) set_cache_size = nullptr;
  if (!unwinder.find_into(libunwind.init_local, CUDATRACE_SYMBOL_OF(unw_init_local)) ||
      !unwinder.find_into(libunwind.step, CUDATRACE_SYMBOL_OF(unw_step)) ||
      !unwinder.find_into(libunwind.get_reg, CUDATRACE_SYMBOL_OF(unw_get_reg)) ||
      !unwinder.find_into(libunwind.flush_cache, CUDATRACE_SYMBOL_OF(unw_flush_cache)) ||
      !unwinder.find_into(space, CUDATRACE_SYMBOL_OF(unw_local_addr_space)) ||
      !unwinder.find_into(get_accessors, CUDATRACE_SYMBOL_OF(unw_get_accessors)) ||
      !unwinder.find_into(set_cache_size, CUDATRACE_SYMBOL_OF(unw_set_cache_size))) {
    return false;
  }
  // It is bound to itself, lest a libunwind of the program's take its calls.
  unwinder.for_each_import([&](const LoadedElf::Import& import) {
    const uint64_t own = unwinder.find(import.name).address;
    if (const uint64_t target = own != 0 ? own : stand_in_for(import.name)) unwinder.redirect(import, target);
  });
  libunwind.space = *space;
  get_accessors(*space)->access_mem = access_memory;
  set_cache_size(*space, 2048, 0);
  return true;
}

inline void forget_unwind_tables() { libunwind.flush_cache(libunwind.space, 0, 0); }

class Cursor {
 public:
  bool start(ucontext_t& context) { return libunwind.init_local(&cursor_, &context) == 0; }
  bool step(uint64_t& return_address) {
    return libunwind.step(&cursor_) > 0 && libunwind.get_reg(&cursor_, UNW_REG_IP, &return_address) == 0;
  }
  bool stack_pointer(uint64_t& value) { return libunwind.get_reg(&cursor_, UNW_REG_SP, &value) == 0; }

 private:
  unw_cursor_t cursor_;
};

}  // namespace cudatrace::shim
