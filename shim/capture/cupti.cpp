#include "shim/capture/cupti.h"

#include <cstdlib>

#include "shim/base/libc.h"
#include "shim/capture/actions.h"
#include "shim/capture/cupti_library.h"
#include "shim/capture/driver.h"
#include "shim/capture/functions.h"
#include "shim/capture/stack.h"
#include "shim/writer/log.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

using format::CuptiState;

constexpr uint32_t kRuntimeDomain = 2;
constexpr uint32_t kMostCallbacks = 640;

// Every runtime checks these by itself.
constexpr std::string_view kAlwaysWatched =
    " cudaSetDevice cudaGetDeviceProperties cudaMemcpy2D cudaMemcpy2DAsync cudaMemcpy3D cudaMemcpy3DAsync cudaMemset2D"
    " cudaMemcpyToSymbol cudaMemcpyToSymbolAsync cudaMemcpyFromSymbol cudaMemcpyFromSymbolAsync cudaGetSymbolAddress ";
// Before 13 a runtime also checks launches, and before 12 it loads all its images under whichever call comes first.
constexpr std::string_view kWatchedBefore13 =
    " cudaLaunchKernel cudaLaunchKernelExC cudaLaunchCooperativeKernel cudaFuncSetAttribute cudaFuncGetAttributes"
    " cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags cudaGetLastError cudaPeekAtLastError ";
constexpr std::string_view kWatchedBefore12 = " cudaMalloc cudaMallocManaged cudaFree ";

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
  std::atomic<void*> subscriber = nullptr;
  void* library = nullptr;
  std::atomic<uint64_t> begin = 0;
  std::atomic<uint64_t> end = 0;
  std::array<std::atomic<uint16_t>, kMostCallbacks> functions{};  // by callback ID
} cupti;

template <class... Arguments>
int call_cupti(const char* name, Arguments... arguments) {
  DriverFunction function;
  function.set(address(libc().dlsym(cupti.library, name)));
  return function(arguments...);
}

// The arguments as a wrapper would have found them. The columns of one argument share its word.
struct RebuiltFrame {
  Frame frame{};
  std::array<uint64_t, 16> stack{};

  RebuiltFrame(const FunctionInfo& info, const char* parameters) {
    uint64_t at = 0;
    for (std::span<const Column> rest = columns_of(info); !rest.empty() && parameters != nullptr;) {
      const uint8_t word = rest.front().word;
      uint64_t size = 0;
      uint64_t alignment = 1;
      for (; !rest.empty() && rest.front().word == word; rest = rest.subspan(1)) {
        const Column& column = rest.front();
        size = std::max<uint64_t>(size, column.source == Source::value ? column.offset + column.width : 8);
        alignment = std::max<uint64_t>(alignment, column.source == Source::value ? column.width : 8);
      }
      at = (at + alignment - 1) / alignment * alignment;
      if (size_t{8} * word + size <= sizeof *this)
        copy_bytes(reinterpret_cast<uint64_t*>(this) + word, parameters + at, size);
      at += size;
    }
  }
};

[[gnu::noinline]] void record_refusal(Thread& thread, format::Id function, format::Time start,
                                      const CallbackData& data) {
  const RebuiltFrame arguments(kFunctions[function], data.parameters);
  Call call(thread, function, arguments.frame);
  call.record.start = start;
  call.record.stack = capture_stack_here(thread);
  call.record.flags = format::Call::kFromCupti;
  call.complete(*data.result);
  finish_call(call);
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
    if (thread->outer_frame != nullptr || pending.function != 0)
      return;  // a shared runtime's, which its wrapper records
    if (thread->counts[function]++ == 0) describe_function(function);
    pending = {.start = thread->stamp(), .function = function};
    *data->own_word = pending.start;
  } else if (const format::Time start = *data->own_word) {
    pending = {};
    if (is_failure(*data->result)) {
      record_refusal(*thread, function, start, *data);
    } else {
      thread->successes[function] = start;
    }
  }
}

// "cudaLaunchKernel_ptsz_v7000" is the function cudaLaunchKernel_ptsz.
format::Id watched_function(std::string_view callback, int version) {
  Text<96> name;
  name << std::string_view(callback.data(), std::min(callback.rfind("_v"), callback.size()));
  std::string_view base = name.view();
  Text<96> word;
  word << " " << take(base, '_') << " ";
  const auto listed = [&](std::string_view list) { return list.find(word.view()) != std::string_view::npos; };
  const bool wanted = listed(kAlwaysWatched) || (version < 13000 && listed(kWatchedBefore13)) ||
                      (version < 12000 && listed(kWatchedBefore12));
  const std::span<const Wrapper> wrappers = wrappers_named(name.c_str());
  return wanted && !wrappers.empty() ? wrappers.front().function : 0;
}

bool subscribe(void* library) {
  cupti.library = library;
  const LoadedElf own = loaded_at(address(libc().dlsym(library, "cuptiSubscribe")));
  cupti.begin = own.begin();
  cupti.end = own.end();
  void* subscriber = nullptr;
  if (call_cupti("cuptiSubscribe", &subscriber, &receive_callback, nullptr) != kSuccess) return false;
  cupti.subscriber = subscriber;
  return true;
}

void enable_callbacks(int version) {
  for (uint32_t id = 1; id < kMostCallbacks; ++id) {
    const char* name = nullptr;
    if (call_cupti("cuptiGetCallbackName", kRuntimeDomain, id, &name) != kSuccess || name == nullptr) continue;
    const format::Id function = cupti.functions[id] == 0 ? watched_function(name, version) : 0;
    if (function == 0) continue;
    cupti.functions[id] = function;
    call_cupti("cuptiEnableCallback", 1U, cupti.subscriber.load(), kRuntimeDomain, id);
  }
}

// Nsight, compute-sanitizer and cuda-gdb come in through the driver or a preload.
bool is_under_a_tool() {
  constexpr std::array kSigns = {"CUDA_INJECTION64_PATH", "NSYS_PROFILING_SESSION_ID",
                                 "NV_COMPUTE_PROFILER_PERFWORKS_DIR", "NV_SANITIZER_INJECTION_PORT_BASE",
                                 "NV_NSIGHT_INJECTION_PORT_BASE"};
  return std::ranges::any_of(kSigns, [](const char* name) { return getenv(name) != nullptr; });
}

CuptiState start_cupti(const char* owner) {
  if (!settings().cupti) return CuptiState::disabled;
  if (cupti.unwanted || is_under_a_tool()) return CuptiState::gave_way;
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
  if (cupti.subscriber != nullptr) enable_callbacks(version);
  dlerror();
}

void give_way_to_profiler() {
  cupti.unwanted = true;
  const CuptiClaim claim;
  void* subscriber = claim ? cupti.subscriber.exchange(nullptr) : nullptr;
  if (subscriber == nullptr) return;
  call_cupti("cuptiUnsubscribe", subscriber);
  status().cupti = CuptiState::gave_way;
}

uint64_t cupti_function_for_program(void* handle, const char* name) {
  if (cupti.begin == 0) return 0;
  const Visit visit(Visit::kWithoutThread);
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

bool is_in_own_cupti(uint64_t return_address) { return return_address >= cupti.begin && return_address < cupti.end; }

}  // namespace cudatrace::shim
