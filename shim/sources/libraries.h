// The calls that a program makes to NVIDIA's libraries. The shim exports none of their names, since an export would
// satisfy an import that the installed release lacks. It replaces addresses that the loader has already chosen.
#pragma once

#include "shim/base/elf.h"

namespace cudatrace::shim {

bool imports_library_functions(const LoadedElf& object);

// Points those imports at stubs. Only under a LoaderPause.
void wrap_library_imports(const LoadedElf& object);

// For dlsym: a stub that records calls to `real`, or `real` itself when the tables lack that function of that release.
uint64_t hand_out_library_function(const char* name, uint64_t real, uint64_t caller);

// The real function for the address of such a stub; 0 for any other address.
uint64_t library_function_behind(uint64_t stub_address);

}  // namespace cudatrace::shim
