#include "shim/sources/libraries.h"

#include "shim/base/text.h"
#include "shim/core/binaries.h"
#include "shim/core/functions.h"
#include "shim/core/pending.h"
#include "shim/evidence/library_reason.h"
#include "shim/format/libraries.h"
#include "shim/sources/dispatch.h"
#include "shim/track/init.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {

// The first of entry.S's stubs for the libraries.
extern "C" [[gnu::visibility("hidden")]] void cudatrace_library_stubs();

namespace {

// What one stub stands for. Stubs are given out as they are needed, so each copy of a library has its own, and none is
// ever given out again: a stub outlives an unload as harmlessly as the address that it replaced.
struct Binding {
  std::atomic<uint64_t> target = 0;
  format::Id function = 0;
};

// These outlive a fork, as the rewritten imports do.
constinit std::array<Binding, CUDATRACE_LIBRARY_STUBS> bindings{};
constinit std::atomic<size_t> bindings_taken = 0;

using CallCounters = std::array<std::atomic<format::LibraryCalls*>, std::size(kFunctions)>;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  std::atomic<CallCounters*> by_function = nullptr;
  format::LibraryCalls unrecorded;
} library_calls;

// It is `real` itself once every stub is taken.
uint64_t bind_stub(format::Id function, uint64_t real) {
  const auto stub_at = [](size_t index) { return address(&cudatrace_library_stubs) + index * arch::kStubSize; };
  const size_t taken = std::min(bindings_taken.load(), bindings.size());
  for (size_t index = 0; index < taken; ++index) {
    if (bindings[index].target == real && bindings[index].function == function) return stub_at(index);
  }
  const size_t index = bindings_taken++;
  if (index >= bindings.size()) return real;
  bindings[index].function = function;
  bindings[index].target = real;
  return stub_at(index);
}

// cuDNN's parts and the copies that a wheel renames add to the name: libcudnn_ops.so.9, libcublas-1a2b3c4d.so.11.3.
bool is_release_in(std::string_view sonames, std::string_view soname) {
  std::string_view version = after(soname, ".so.");
  const std::string_view major = take(version, '.');
  for (std::string_view rest = sonames; !major.empty() && !rest.empty();) {
    std::string_view known = take(rest, ' ');
    const std::string_view stem = take(known, '.');
    if (!soname.starts_with(stem) || after(known, "so.") != major) continue;
    const char next = soname[stem.size()];
    if (next == '.' || next == '-' || (next == '_' && stem == "libcudnn")) return true;
  }
  return false;
}

// The file that holds the real function chooses the signature, so a release that the tables lack is left alone.
uint64_t library_stub(const char* name, uint64_t real, const LoadedElf& owner) {
  if (owner.find(name).address != real) return real;
  for (const Wrapper& wrapper : library_wrappers_named(name)) {
    if (is_release_in(version_of(wrapper), owner.soname())) return bind_stub(wrapper.function, real);
  }
  return real;
}

// What the loader will bind a lazy import to. It is 0 unless that is certain: one definition, in a file that is needed.
uint64_t only_definition(const LoadedElf& object, const LoadedElf::Import& import) {
  // NVIDIA's files give each symbol a version, or none at all. Any other file may satisfy an import of any version.
  const auto may_satisfy = [&](const LoadedElf& other) {
    return other.find(import.name, is_nvidia_library(other.path()) ? import.version : "").address != 0;
  };
  const LoadedElf first = first_loaded(may_satisfy);
  const auto is_rival = [&](const LoadedElf& other) { return other.begin() != first.begin() && may_satisfy(other); };
  return first && object.needs(first) && !first_loaded(is_rival) ? first.find(import.name, import.version).address : 0;
}

format::LibraryCalls* counter_of(format::Id function) {
  const CallCounters* counters = library_calls.by_function.load(std::memory_order_acquire);
  return counters != nullptr ? (*counters)[function].load(std::memory_order_acquire) : nullptr;
}

// The first call of a function or of a thread, and any call that is not recorded. Null for those.
[[gnu::noinline]] format::LibraryCalls* admit_library_call(format::Id function) {
  const Visit visit((kFunctions[function].flags & kLazy) != 0 ? Visit::kIfOpen : Visit::kOpening);
  if (visit.thread() == nullptr) return nullptr;
  record_inherited_init();
  describe_function(function);
  const Lock lock(library_calls.mutex);
  if (library_calls.by_function == nullptr) {
    library_calls.by_function = static_cast<CallCounters*>(map_pages(sizeof(CallCounters)));
  }
  if (library_calls.by_function != nullptr && counter_of(function) == nullptr) {
    format::LibraryCalls* written = append(format::LibraryCalls{.function = function});
    (*library_calls.by_function)[function] = written != nullptr ? written : &library_calls.unrecorded;
  }
  return counter_of(function);
}

// The error of a network or of a call that did not block is recorded as the failure of the call that reports it. The
// program still gets what the function returned.
uint64_t reported_result(const FunctionInfo& info, const Registers& registers, uint64_t value) {
  if (info.action != Action::report_error || result_of(info, value) != kSuccess) [[likely]]
    return value;
  const Column& column = columns_of(info)[info.roles[static_cast<size_t>(Role::value)]];
  const auto* stored = *reinterpret_cast<const int32_t* const*>(registers.word(column.word));
  return stored != nullptr && Result{info.api, *stored}.failed() ? *stored : value;
}

// Unlike a query of CUDA's it takes the time first, by which the analyzer finds the calls inside one that failed.
uint64_t make_counted_call(Thread& thread, format::Id function, const Registers& registers, uint64_t target) {
  const FunctionInfo& info = kFunctions[function];
  const format::Time start = thread.rough_stamp();
  Pending pending(thread, {start, function}, registers);
  pending.show_arguments();
  const uint64_t value = cudatrace_invoke(target, &registers, info.stack_words);
  if (this_thread.thread != &thread) return value;
  pending.end();
  const uint64_t reported = reported_result(info, registers, value);
  if (result_of(info, reported) != kSuccess || (info.action != Action::none && info.action != Action::report_error)) {
    const Busy busy;
    Call call(thread, function, registers);
    call.target = target;
    call.record.start = start;
    finish_wrapped_call(call, reported);
  }
  return value;
}

}  // namespace

// The libraries also call each other, and expect some of those calls to fail.
bool imports_library_functions(const LoadedElf& object) {
  return !settings().disables(format::Hook::libraries) && !is_nvidia_library(object.path()) &&
         object.has_import([](const char* name) { return !library_wrappers_named(name).empty(); });
}

void wrap_library_imports(const LoadedElf& object) {
  LoadedElf owner;
  object.for_each_import([&](const LoadedElf::Import& import) {
    if (library_wrappers_named(import.name).empty() || *import.slot == 0) return;
    const uint64_t real = object.contains(*import.slot) ? only_definition(object, import) : *import.slot;
    if (real == 0) return;
    if (!owner.contains(real)) owner = loaded_at(real);
    if (const uint64_t stub = library_stub(import.name, real, owner); stub != real) object.redirect(import, stub);
  });
}

uint64_t hand_out_library_function(const char* name, uint64_t real, uint64_t caller) {
  if (settings().disables(format::Hook::libraries) || is_nvidia_library(loaded_at(caller).path())) return real;
  return library_stub(name, real, loaded_at(real));
}

uint64_t library_function_behind(uint64_t stub_address) {
  const uint64_t stub = (stub_address - address(&cudatrace_library_stubs)) / arch::kStubSize;
  return stub < bindings.size() ? bindings[stub].target.load() : 0;
}

extern "C" Outcome cudatrace_dispatch_library(const Registers* registers, uint32_t stub) {
  arch::order_loads();  // The caller's load of its import, which was rewritten after the binding, comes first.
  const uint64_t target = bindings[stub].target.load(std::memory_order_acquire);
  const format::Id function = bindings[stub].function;
  const FunctionInfo& info = kFunctions[function];
  if (info.action == Action::give_back_reason) return {give_back_library_reason(*registers, target)};

  format::LibraryCalls* calls = counter_of(function);
  if (calls == nullptr || this_thread.thread == nullptr || this_thread.busy) [[unlikely]] {
    calls = admit_library_call(function);
    if (calls == nullptr) return {.jump_to = target};
  }
  Thread& thread = *this_thread.thread;
  shared(calls->count).fetch_add(1, std::memory_order_relaxed);
  const uint64_t value = (info.flags & kQuery) != 0 ? make_counted_call(thread, function, *registers, target)
                                                    : make_logged_call(thread, function, *registers, target);
  if (result_of(info, reported_result(info, *registers, value)) == kSuccess && this_thread.thread == &thread) {
    shared(calls->last_success).store(thread.last_time, std::memory_order_relaxed);
  }
  return {value};
}

}  // namespace cudatrace::shim
