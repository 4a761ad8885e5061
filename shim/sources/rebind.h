// Puts right the bindings that exporting CUDA's names gets wrong, by rewriting the imports of loaded objects:
//  - a plugin opened with RTLD_DEEPBIND binds past the shim;
//  - after `cudatrace attach`, so does every object;
//  - a weak reference would find the shim where it should find nothing;
//  - with two copies of one library, or a program's own `cuInit`, the shim's one target is not every caller's.
// It also leads their imports of NVIDIA's libraries to the shim.
#pragma once

#include "shim/base/elf.h"

namespace cudatrace::shim {

// For the objects loaded since the loader's count was `added_before`. May overwrite dlerror. False when it is too
// early, because this thread is still relocating them.
bool rebind(uint64_t added_before, bool deep_bound);

// Where the object's import of that name now leads, if it no longer leads to the shim's export; otherwise 0.
uint64_t rebound_import(const LoadedElf& object, const char* name);

// The definition in the object itself or in a library that it names.
LoadedElf::Symbol find_in_own_scope(const LoadedElf& object, const char* name, const char* version);

}  // namespace cudatrace::shim
