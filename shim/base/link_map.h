// The loader's list of objects, without its deadlocks.
//
// dl_iterate_phdr holds the list's lock while the program's callback runs. That callback may be waiting for a lock of
// the thread that has called the shim, such as Python's, and a forked child may inherit the list's lock for ever. So
// the shim waits only briefly for that lock. Whoever holds it for longer keeps the list from changing just as well.
#pragma once

#include <link.h>

#include <optional>

#include "shim/base/guest.h"

namespace cudatrace::shim {

// While one lives, no object is added to the list or unmapped, and no other thread of the shim has one. They nest.
class LoaderVisit : Pinned {
 public:
  LoaderVisit();
  ~LoaderVisit();

  // False when the list is held by someone else, so that a call which takes its lock might never return.
  [[nodiscard]] bool has_list() const { return has_list_; }

  // In a forked child: ends the visit of a thread that was left behind, and returns whether there was one.
  static bool end_after_fork();

 private:
  // The list's lock knows its owner by a thread ID, which changes if a signal handler forks.
  std::optional<NoSignals> no_signals_;
  bool has_list_;
};

// The loader lists a library before it has relocated it or run its constructors, and while it runs its destructors.
// A LoaderVisit is enough to read such a library's headers and symbols, but to call it, read its variables or write its
// imports takes one of these. None is needed for a library that this thread is running, or is about to call.
//
// It holds the loader's main lock, so no other thread is inside dlopen or dlclose. It is false when that lock was not
// to be had in time, or when this thread's own dlopen is still relocating, as under an indirect function's resolver.
class LoaderPause : Pinned {
 public:
  // For a hook whose real function waits for the loader anyway.
  static constexpr uint64_t kAsLongAsItTakes = kSecond * 86400 * 365;

  explicit LoaderPause(uint64_t patience);
  ~LoaderPause();
  explicit operator bool() const { return is_paused_; }
  [[nodiscard]] bool timed_out() const { return !is_paused_ && !has_lock_; }

 private:
  bool has_lock_ = false;
  bool is_paused_ = false;
};

// For a path that is too hot for a LoaderPause, and calls a library that was found under one. While it is true, the
// program's dlclose waits.
class NoUnload : Pinned {
 public:
  NoUnload();
  ~NoUnload();
  explicit operator bool() const { return is_granted_; }

  // Runs the program's dlclose, and the shim's note of what it unloaded, while none of these is true.
  static void while_unloading(FunctionRef<> unload);

 private:
  bool is_granted_;
};

// Behaves as dl_iterate_phdr does, for the fields up to dlpi_subs.
int iterate_loaded(int (*visit)(dl_phdr_info*, size_t, void*), void* data);

// Visits each loaded object's dl_phdr_info in load order until `visit` returns true. None is unloaded meanwhile.
template <class Visit>
void for_each_loaded(Visit visit) {
  iterate_loaded([](dl_phdr_info* info, size_t, void* data) { return (*static_cast<Visit*>(data))(*info) ? 1 : 0; },
                 &visit);
}

// How many objects were ever loaded and unloaded.
struct LoadCounts {
  uint64_t added = 0;
  uint64_t removed = 0;
  bool operator==(const LoadCounts&) const = default;
};
LoadCounts load_counts();

// Opens a library for the shim's own use, as dlopen does with RTLD_LOCAL, and returns an address inside it. Returns 0
// if that fails, or if another thread keeps the loader for over a second. It overwrites the thread's dlerror.
uint64_t open_library(const char* path, int flags);

}  // namespace cudatrace::shim
