#include "shim/sources/cupti.h"

#include <cstdlib>

#include "shim/base/libc.h"
#include "shim/core/driver.h"
#include "shim/core/functions.h"
#include "shim/core/stack.h"
#include "shim/sources/actions.h"
#include "shim/sources/cupti_library.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

using format::CuptiState;

constexpr uint32_t kRuntimeDomain = 2;
constexpr uint32_t kMostCallbacks = 640;

struct CallbackData {
  uint32_t is_exit;
  const char* name;
  const char* parameters;  // a struct of the function's arguments
  const int32_t* result;
  const char* symbol;
  void* context;
  uint32_t context_id;
  uint64_t* own_word;  // the same for the entry and the exit of one call
};

CUDATRACE_PER_PROCESS struct {
  std::atomic<bool> claimed = false;  // by a thread that is starting or stopping it
  std::atomic<bool> unwanted = false;
  std::atomic<bool> watches_last_error = false;
  std::atomic<void*> subscriber = nullptr;
  std::atomic<uint64_t> begin = 0;
  std::array<std::atomic<uint16_t>, kMostCallbacks> functions{};  // by callback ID
} cupti;

// Not through dlsym, which would take the loader's lock and clear the program's dlerror.
DriverFunction cupti_function(const char* name) { return DriverFunction(loaded_at(cupti.begin).find(name).address); }

// The arguments as a wrapper would have found them. The columns of one argument share its word.
struct RebuiltRegisters {
  Registers registers{};
  std::array<uint64_t, 16> stack{};

  RebuiltRegisters(const FunctionInfo& info, const char* parameters) {
    uint64_t at = 0;
    for (std::span<const Column> rest = columns_of(info); !rest.empty() && parameters != nullptr;) {
      const uint8_t word = rest.front().word;
      const bool is_copy = rest.front().source == Source::copy;
      const bool is_here = is_copy || rest.front().source == Source::value;
      uint64_t size = 0;
      uint64_t alignment = 1;
      for (; !rest.empty() && rest.front().word == word; rest = rest.subspan(1)) {
        const Column& column = rest.front();
        size = std::max<uint64_t>(size, is_here ? column.offset + column.width : 8);
        alignment = std::max<uint64_t>(alignment, is_here ? column.width : 8);
      }
      at = (at + alignment - 1) / alignment * alignment;
      const char* argument = parameters + at;
      const uint64_t passed = is_copy ? sizeof argument : size;
      if (size_t{8} * word + passed <= sizeof *this)
        copy_bytes(reinterpret_cast<uint64_t*>(this) + word, is_copy ? static_cast<const void*>(&argument) : argument,
                   passed);
      at += size;
    }
  }
};

[[gnu::noinline]] void record_refusal(Thread& thread, format::Id function, format::Time start,
                                      const CallbackData& data) {
  const RebuiltRegisters arguments(kFunctions[function], data.parameters);
  Call call(thread, function, arguments.registers);
  call.record.start = start;
  call.record.stack = record_stack_here(thread);
  call.record.flags = format::Call::kFromCupti;
  call.complete(*data.result);
  finish_call(call);
  if (call.is_new_failure) watch_last_error();
}

void receive_callback(void* /*unused*/, uint32_t domain, uint32_t id, const CallbackData* data) {
  const format::Id function =
      domain == kRuntimeDomain && id < kMostCallbacks ? cupti.functions[id].load(std::memory_order_relaxed) : 0;
  if (function == 0) return;
  if (data->is_exit == 0) *data->own_word = 0;
  const Visit visit(Visit::kIfOpen);
  Thread* thread = visit.thread();
  if (thread == nullptr) return;
  format::PendingCall& pending = thread->record->outer;
  if (data->is_exit == 0) {
    if (thread->outer.registers != nullptr || pending.function != 0)
      return;  // a shared runtime's, which its wrapper records
    if (thread->counts[function]++ == 0) describe_function(function);
    pending = {.start = thread->stamp(), .function = function};
    *data->own_word = pending.start;
  } else if (const format::Time start = *data->own_word) {
    pending = {};
    if (Result(*data->result).failed()) {
      record_refusal(*thread, function, start, *data);
    } else {
      thread->successes[function] = start;
    }
  }
}

// The callback "cudaLaunchKernel_ptsz_v7000" is that of the function cudaLaunchKernel_ptsz.
format::Id function_of_callback(std::string_view callback) {
  Text<96> name;
  name << std::string_view(callback.data(), std::min(callback.rfind("_v"), callback.size()));
  const std::span<const Wrapper> wrappers = wrappers_named(name.c_str());
  return wrappers.empty() ? 0 : wrappers.front().function;
}

bool subscribe(const LoadedElf& library) {
  cupti.begin = library.begin();
  hide_from_stacks(library, Hidden::cupti);
  void* subscriber = nullptr;
  if (cupti_function("cuptiSubscribe")(&subscriber, &receive_callback, nullptr) != kSuccess) return false;
  cupti.subscriber = subscriber;
  return true;
}

template <class Wanted>
void enable_callbacks(Wanted is_wanted) {
  if (cupti.subscriber == nullptr) return;
  const DriverFunction get_name = cupti_function("cuptiGetCallbackName");
  const DriverFunction enable = cupti_function("cuptiEnableCallback");
  for (uint32_t id = 1; id < kMostCallbacks; ++id) {
    const char* name = nullptr;
    if (get_name(kRuntimeDomain, id, &name) != kSuccess || name == nullptr) continue;
    const format::Id function = cupti.functions[id] == 0 ? function_of_callback(name) : 0;
    if (function == 0 || !is_wanted(kFunctions[function])) continue;
    cupti.functions[id] = function;
    enable(1U, cupti.subscriber.load(), kRuntimeDomain, id);
  }
}

// Nsight, compute-sanitizer and cuda-gdb come in through the driver or a preload.
bool is_under_a_tool() {
  constexpr std::array kSigns = {"CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID",
                                 "NV_COMPUTE_PROFILER_PERFWORKS_DIR", "NV_SANITIZER_INJECTION_PORT_BASE",
                                 "NV_NSIGHT_INJECTION_PORT_BASE"};
  return std::ranges::any_of(kSigns, [](const char* name) { return getenv(name) != nullptr; });
}

// The driver counts a CUPTI subscriber as a developer tool, and beside one it neither dumps core nor waits for a
// debugger.
bool user_wants_core_dumps() {
  constexpr std::array kSwitches = {"CUDA_ENABLE_COREDUMP_ON_EXCEPTION", "CUDA_ENABLE_USER_TRIGGERED_COREDUMP",
                                    "CUDA_DEVICE_WAITS_ON_EXCEPTION"};
  return std::ranges::any_of(kSwitches, [](const char* name) {
    const char* value = getenv(name);
    return value != nullptr && *value != '\0' && !equal(value, "0");
  });
}

CuptiState start_cupti(const char* owner) {
  if (!settings().cupti) return CuptiState::disabled;
  if (cupti.unwanted || is_under_a_tool() || user_wants_core_dumps()) return CuptiState::gave_way;
  if (!offer_cupti_libraries(driver.version, owner, subscribe)) return CuptiState::not_found;
  return cupti.subscriber != nullptr ? CuptiState::active : CuptiState::refused;
}

// A second thread waits its turn, for a while.
class CuptiClaim : Pinned {
 public:
  CuptiClaim() {
    const NoCancel no_cancel;
    const uint64_t deadline = now() + 5 * kSecond;
    while (!(held_ = !cupti.claimed.exchange(true)) && now() < deadline) usleep(200);
  }
  ~CuptiClaim() {
    if (held_) cupti.claimed = false;
  }
  explicit operator bool() const { return held_; }

 private:
  bool held_ = false;
};

}  // namespace

void watch_runtime(int version, const char* owner) {
  const CuptiClaim claim;
  if (!claim) return;
  if (status().cupti == CuptiState::not_needed) status().cupti = start_cupti(owner);
  enable_callbacks([version](const FunctionInfo& info) {
    return info.watch == Watch::always || (info.watch == Watch::before_13 && version < 13000) ||
           (info.watch == Watch::before_12 && version < 12000);
  });
}

void watch_last_error() {
  if (cupti.subscriber == nullptr || cupti.watches_last_error.exchange(true)) return;
  const CuptiClaim claim;
  if (claim) enable_callbacks([](const FunctionInfo& info) { return info.effect == Effect::last_error; });
}

void give_way_to_profiler() {
  cupti.unwanted = true;
  const CuptiClaim claim;
  void* subscriber = claim ? cupti.subscriber.exchange(nullptr) : nullptr;
  if (subscriber == nullptr) return;
  cupti_function("cuptiUnsubscribe")(subscriber);
  status().cupti = CuptiState::gave_way;
}

uint64_t cupti_function_for_program(void* handle, const char* name) {
  if (cupti.begin == 0) return 0;
  const Busy busy;
  const uint64_t theirs = address(libc().next_dlsym(handle, name));
  const LoadedElf original = loaded_at(theirs);
  const LoadedElf copy = loaded_at(cupti.begin);
  const uint64_t ours = copy.find(name).address;
  const bool is_same_release = original.end() - original.begin() == copy.end() - copy.begin() &&
                               ours - copy.bias() == theirs - original.bias() &&
                               std::ranges::equal(original.build_id(), copy.build_id());
  if (theirs == 0 || ours == theirs || !is_same_release) return 0;
  give_way_to_profiler();
  dlerror();
  return ours;
}

}  // namespace cudatrace::shim
