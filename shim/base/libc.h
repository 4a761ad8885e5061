// The real functions behind the loader hooks.
#pragma once

#include <dlfcn.h>

namespace cudatrace::shim {

struct Libc {
  void* (*dlsym)(void*, const char*);  // glibc's own, for the shim's lookups
  void* (*dlopen)(const char*, int);   // likewise
  // What the program would have reached without the shim, which may be another preload's.
  void* (*next_dlsym)(void*, const char*);
  void* (*next_dlopen)(const char*, int);
  int (*next_dlclose)(void*);
};

// Safe before libc and the sanitizers have started: they call dlsym first of all.
const Libc& libc();

template <class Function>
Function* next_function(const char* name) {
  return reinterpret_cast<Function*>(libc().dlsym(RTLD_NEXT, name));
}

}  // namespace cudatrace::shim
