#include "shim/core/driver.h"

#include "shim/core/binaries.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {

CUDATRACE_PER_PROCESS Driver driver;
constinit std::atomic<bool> driver_log_is_registered = false;

void attach_driver(uint64_t function) {
  if (driver.attached_at != 0) return;
  // Another preload may stand in front of it, but the shim's questions are for the library itself.
  LoadedElf library = first_loaded([](const LoadedElf& elf) { return starts_with(elf.soname(), "libcuda.so"); });
  if (!library) library = loaded_at(function);
  // Such a preload may only just be opening it, on another thread. The first call of any other function comes here too.
  if (!library.contains(function) && !LoaderPause(kSecond / 10)) return;
#define CUDATRACE_FIND(name) driver.name.set(library.find(#name).address);
  CUDATRACE_DRIVER_FUNCTIONS(CUDATRACE_FIND)
#undef CUDATRACE_FIND
  if (driver.attached_at.exchange(library.begin()) != 0) return;
  refresh_binaries();
  format::Driver record{.binary = format::binary_of(locate(library.begin())),
                        .has_log = static_cast<bool>(driver.cuLogsRegisterCallback)};
  record.version_result = driver.cuDriverGetVersion(&record.version);
  driver.version = record.version;
  append(record);
}

void detach_unloaded_driver() {
  if (driver.attached_at == 0 || loaded_at(driver.attached_at)) return;
  driver.initialized = false;
  driver_log_is_registered = false;
#define CUDATRACE_FORGET(name) driver.name.set(0);
  CUDATRACE_DRIVER_FUNCTIONS(CUDATRACE_FORGET)
#undef CUDATRACE_FORGET
  driver.attached_at = 0;
}

// Unlike its singular, cuPointerGetAttributes answers for any address, with zeros for one that CUDA does not know.
format::Pointer ask_about_pointer(uint64_t address) {
  format::Pointer record{.address = address};
  std::array<int, 6> attributes = {/* context */ 1, /* type */ 2,   /* managed */ 8,
                                   /* device */ 9,  /* start */ 11, /* size */ 12};
  std::array<void*, 6> answers = {&record.context, &record.memory_type, &record.is_managed,
                                  &record.device,  &record.range_begin, &record.range_size};
  const unsigned known = driver.version >= 10020 ? 6 : 3;
  record.result = driver.cuPointerGetAttributes(known, attributes.data(), answers.data(), record.address);
  return record;
}

[[gnu::noinline]] uint64_t current_context() {
  uint64_t context = 0;
  if (!driver.initialized.load(std::memory_order_relaxed) || driver.cuCtxGetCurrent(&context) != kSuccess) return 0;
  uint64_t only = driver.only_context.load(std::memory_order_relaxed);
  if (context == 0 || only == context || only == Driver::kManyContexts) return context;
  if (only != 0 || (!driver.only_context.compare_exchange_strong(only, context) && only != context))
    driver.only_context = Driver::kManyContexts;
  return context;
}

}  // namespace cudatrace::shim
