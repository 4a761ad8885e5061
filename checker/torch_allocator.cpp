// PyTorch's allocator is an object with virtual functions, and gets a table in which some are the checker's. They are
// found by their mangled names, which spell out their parameters, so a release that changes them is left alone.
#include <elf.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>
#include <string>
#include <string_view>

#include "checker/buffers.h"
#include "checker/ipc.h"
#include "checker/pools.h"

namespace cudatrace::checker {
namespace {

using Deleter = void(void*);

// c10::DataPtr. Like it, this is returned through memory.
struct DataPtr {
  DataPtr(const DataPtr& other)
      : data(other.data), deleter(other.deleter), context(other.context), device(other.device) {}
  DataPtr& operator=(const DataPtr&) = delete;

  void* data;
  Deleter* deleter;
  void* context;
  std::array<int8_t, 2> device;  // a type and an index
};

struct TorchStream {
  uint64_t device;
  int64_t id;
};

struct ShareableHandle {
  ptrdiff_t offset;
  std::string handle;
};

struct Stat {
  int64_t current;
  int64_t peak;
  int64_t allocated;
  int64_t freed;

  void add(int64_t amount) {
    peak = std::max(peak, current += amount);
    (amount > 0 ? allocated : freed) += std::abs(amount);
  }
};

// The start of PyTorch's DeviceStats, which is returned through memory, and room for whatever a release puts behind it.
struct DeviceStats {
  enum Row : size_t { kAllocations = 0, kActive = 2, kAllocatedBytes = 4, kReservedBytes, kActiveBytes, kRows };

  DeviceStats(const DeviceStats& other) : rows(other.rows) {}
  DeviceStats& operator=(const DeviceStats&) = delete;

  std::array<std::array<Stat, 3>, kRows> rows;  // The first of each three is the sum of the pool's two parts.
  std::array<char, 4096> rest;
};

// Of the checker's tensors on each device, under its lock.
struct TensorStats {
  Stat count;
  Stat bytes;
};
constinit std::array<TensorStats, 128> tensor_stats{};

void count_tensor(int device, uint64_t size, int64_t sign) {
  constexpr uint64_t kPoolUnit = 512;
  TensorStats& stats = tensor_stats[device % tensor_stats.size()];
  stats.count.add(sign);
  stats.bytes.add(sign * static_cast<int64_t>((size + kPoolUnit - 1) / kPoolUnit * kPoolUnit));
}

// Those that the checker only notices get all that may be their arguments.
using Noticed = void(void*, uint64_t, uint64_t, uint64_t, uint64_t);

struct Native {
  DataPtr (*allocate)(void*, size_t) = nullptr;
  void (*record_stream)(void*, const DataPtr&, TorchStream) = nullptr;
  Deleter* (*raw_deleter)(void*) = nullptr;
  ShareableHandle (*share)(void*, void*) = nullptr;
  void* (*base_allocation)(void*, void*, size_t*) = nullptr;
  void (*set_fraction)(void*, double, int8_t) = nullptr;
  DeviceStats (*stats)(void*, int8_t) = nullptr;
  void (*reset_peak)(void*, int8_t) = nullptr;
  Noticed* begin_pool = nullptr;
  Noticed* end_pool = nullptr;
  Noticed* empty_cache = nullptr;
  TorchStream (*current_stream)(int8_t) = nullptr;
  uint64_t (*handle_of)(const TorchStream*) = nullptr;
  std::atomic<Deleter*> deleter = nullptr;
  std::atomic<int> open_pools = 0;
  std::atomic<bool> has_used_pools = false;
};

// PyTorch reaches the checker's functions by plain loads from the table, which a processor may let these loads pass.
Native& native() {
  static constinit Native functions;
  std::atomic_thread_fence(std::memory_order_acquire);
  return functions;
}

uint64_t address_of(const void* data) { return reinterpret_cast<uint64_t>(data); }

bool is_own_tensor(const void* data) {
  const std::lock_guard lock(state().mutex);
  const std::shared_ptr<Buffer> buffer = own_buffer(address_of(data));
  return buffer && (buffer->shown.flags & CheckedBuffer::kTensor) != 0;
}

void free_tensor(void* data) {
  if (state().is_forked) return;
  const Moment moment = services.end_tensor(address_of(data));
  const std::lock_guard lock(state().mutex);
  const std::shared_ptr<Buffer> buffer = own_buffer(address_of(data));
  if (!buffer) return;
  count_tensor(buffer->gpu->device, buffer->shown.size, -1);
  free_in_order(buffer, buffer->home, moment);
}

// The pool's own first allocation would have made the runtime start its context.
bool enter_device(int device) {
  int current = -1;
  if (current_context() != 0) return CUDATRACE_DRIVER(cuCtxGetDevice)(&current) == kSuccess && current == device;
  auto* free = reinterpret_cast<int (*)(void*)>(services.runtime_function("cudaFree"));
  return free != nullptr && free(nullptr) == kSuccess && current_context() != 0;
}

// A view may start anywhere, so kernels assume nothing of a tensor. A workspace is aligned as its size is.
DataPtr allocate_tensor(void* self, size_t size) {
  if (size == 0 || native().open_pools != 0) return native().allocate(self, size);
  DataPtr made = native().allocate(self, 0);
  const bool is_as_expected = made.data == nullptr && made.context == nullptr && made.deleter != nullptr;
  if (is_as_expected && enter_device(made.device[1])) {
    const TorchStream stream = native().current_stream(made.device[1]);
    const uint64_t alignment = std::clamp<uint64_t>(size & -size, 16, 512);
    made.data = reinterpret_cast<void*>(allocate({size, alignment, native().handle_of(&stream), true}));
  }
  if (made.data == nullptr) return native().allocate(self, size);
  made.context = made.data;
  made.deleter = free_tensor;
  const std::lock_guard lock(state().mutex);
  count_tensor(made.device[1], size, 1);
  return made;
}

void record_stream(void* self, const DataPtr& tensor, TorchStream stream) {
  native().record_stream(self, tensor, stream);
  if (state().is_forked) return;
  const uint64_t handle = native().handle_of(&stream);
  const std::lock_guard lock(state().mutex);
  const std::shared_ptr<Buffer> buffer = own_buffer(address_of(tensor.data));
  Stream* user = buffer && capture_of(handle) == 0 ? state().stream_of(handle) : nullptr;
  if (user != nullptr && std::ranges::count(buffer->recorded, user) == 0) buffer->recorded.push_back(user);
}

void free_either(void* data) { (is_own_tensor(data) ? free_tensor : native().deleter.load())(data); }

// The graphs of torch.compile compare a tensor's deleter with this one.
Deleter* raw_deleter(void* self) {
  native().deleter = native().raw_deleter(self);
  return native().has_used_pools ? native().deleter.load() : free_either;
}

// The pool's own handle shows what this release puts in front of CUDA's: nothing, or a version and a kind.
ShareableHandle share_tensor(void* self, void* data) {
  if (!is_own_tensor(data)) return native().share(self, data);
  const DataPtr sample = native().allocate(self, 1);
  const std::string model = native().share(self, sample.data).handle;
  sample.deleter(sample.context);
  IpcHandle handle{};
  get_ipc_handle(&handle, address_of(data));
  const std::string prefix = model.size() == sizeof handle ? "" : std::string{model[0], 'c'};
  return {0, prefix + std::string(handle.bytes.data(), sizeof handle)};
}

void* base_allocation(void* self, void* data, size_t* size) {
  if (!is_own_tensor(data)) return native().base_allocation(self, data, size);
  const std::lock_guard lock(state().mutex);
  if (size != nullptr) *size = own_buffer(address_of(data))->shown.size;
  return data;
}

// Programs size their batches and caches by these figures.
DeviceStats device_stats(void* self, int8_t device) {
  DeviceStats stats = native().stats(self, device);
  const std::lock_guard lock(state().mutex);
  const TensorStats& own = tensor_stats[device % tensor_stats.size()];
  for (const size_t row : {DeviceStats::kAllocations, DeviceStats::kActive, DeviceStats::kAllocatedBytes,
                           DeviceStats::kReservedBytes, DeviceStats::kActiveBytes}) {
    const Stat& more = row < DeviceStats::kAllocatedBytes ? own.count : own.bytes;
    Stat& sum = stats.rows[row][0];
    sum = {sum.current + more.current, sum.peak + more.peak, sum.allocated + more.allocated, sum.freed + more.freed};
  }
  return stats;
}

void reset_peak(void* self, int8_t device) {
  native().reset_peak(self, device);
  const std::lock_guard lock(state().mutex);
  TensorStats& own = tensor_stats[device % tensor_stats.size()];
  own.count.peak = own.count.current;
  own.bytes.peak = own.bytes.current;
}

// Only the pool can keep to a limit.
void set_fraction(void* self, double fraction, int8_t device) {
  native().set_fraction(self, fraction, device);
  if (fraction < 1) ++native().open_pools;
}

void begin_pool(void* self, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth) {
  native().begin_pool(self, first, second, third, fourth);
  native().has_used_pools = true;
  ++native().open_pools;
}

void end_pool(void* self, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth) {
  native().end_pool(self, first, second, third, fourth);
  --native().open_pools;
}

void empty_cache(void* self, uint64_t first, uint64_t second, uint64_t third, uint64_t fourth) {
  native().empty_cache(self, first, second, third, fourth);
  release_cache();
}

// The file's full table of symbols, which the loader does not map.
class Symbols {
 public:
  Symbols(const char* path, uint64_t bias) : bias_(bias) {
    std::ifstream file(path, std::ios::binary);
    const auto read = [&](auto& into, uint64_t offset, uint64_t count) {
      into.resize(count);
      file.seekg(static_cast<std::streamoff>(offset));
      return static_cast<bool>(file.read(reinterpret_cast<char*>(into.data()), count * sizeof into[0]));
    };
    std::vector<Elf64_Ehdr> header;
    std::vector<Elf64_Shdr> sections;
    if (!read(header, 0, 1) || !read(sections, header[0].e_shoff, header[0].e_shnum)) return;
    const auto table = std::ranges::find(sections, SHT_SYMTAB, &Elf64_Shdr::sh_type);
    if (table == sections.end() || table->sh_link >= sections.size()) return;
    const Elf64_Shdr& names = sections[table->sh_link];
    if (!read(names_, names.sh_offset, names.sh_size) ||
        !read(symbols_, table->sh_offset, table->sh_size / sizeof(Elf64_Sym))) {
      symbols_.clear();
    }
  }

  // The first whose name starts so, and is not a part that the compiler split off.
  [[nodiscard]] std::span<uint64_t> find(const std::string& start) const {
    for (const Elf64_Sym& symbol : symbols_) {
      const std::string_view name = symbol.st_name < names_.size() ? names_.c_str() + symbol.st_name : "";
      if (!name.starts_with(start) || name.find('.') != name.npos || symbol.st_shndx == SHN_UNDEF) continue;
      return {reinterpret_cast<uint64_t*>(bias_ + symbol.st_value), symbol.st_size / sizeof(uint64_t)};
    }
    return {};
  }

 private:
  uint64_t bias_;
  std::string names_;
  std::vector<Elf64_Sym> symbols_;
};

}  // namespace

void stand_in_for_torch_allocator(const char* path, uint64_t bias) {
  const std::string owner = "3c104cuda20CUDACachingAllocator6Native22NativeCachingAllocator";
  const Symbols symbols(path, bias);
  const std::span original = symbols.find("_ZTVN" + owner + "E");
  const std::span allocator = symbols.find("_ZN3c104cuda20CUDACachingAllocator9allocatorE");
  // The object outlives everything, and so must its table. That starts with two words that are no functions.
  auto& table = *new std::vector<uint64_t>(original.begin(), original.end());
  const auto look_up = [&]<class Function>(Function*& function, const std::string& name) {
    return (function = reinterpret_cast<Function*>(symbols.find(name).data())) != nullptr;
  };
  const auto replace = [&]<class Function>(Function*& function, Function* own, const std::string& name) {
    const bool is_found = look_up(function, "_ZN" + owner + name) || look_up(function, "_ZNK" + owner + name);
    const auto slot = std::ranges::find(table, reinterpret_cast<uint64_t>(function));
    if (is_found && slot != table.end()) *slot = reinterpret_cast<uint64_t>(own);
    return is_found && slot != table.end();
  };
  const bool is_known =
      !allocator.empty() && allocator[0] != 0 &&
      look_up(native().current_stream, "_ZN3c104cuda20getCurrentCUDAStreamEa") &&
      look_up(native().handle_of, "_ZNK3c104cuda10CUDAStream6streamEv") &&
      replace(native().allocate, allocate_tensor, "8allocateEm") &&
      replace(native().record_stream, record_stream, "12recordStreamERKNS_7DataPtrENS0_10CUDAStreamE") &&
      replace(native().raw_deleter, raw_deleter, "11raw_deleterEv") &&
      replace(native().begin_pool, begin_pool, "19beginAllocateToPoolEaSt4pairIyyESt8function") &&
      replace(native().end_pool, end_pool, "17endAllocateToPoolEaSt4pairIyyE");
  if (!is_known) {
    services.coverage().flags |= format::CheckCoverage::kPoolInTheWay;
    return;
  }
  replace(native().base_allocation, base_allocation, "17getBaseAllocationEPvPm");
  replace(native().set_fraction, set_fraction, "17setMemoryFractionEda");
  replace(native().stats, device_stats, "14getDeviceStatsEa");
  replace(native().reset_peak, reset_peak, "14resetPeakStatsEa");
  replace(native().empty_cache, empty_cache, "10emptyCacheE");
  // With the old ABI a string is laid out in another way.
  if (!symbols.find("_ZN" + owner + "4nameB5cxx11Ev").empty())
    replace(native().share, share_tensor, "14shareIpcHandleEPv");
  auto& table_in_use = *reinterpret_cast<uint64_t**>(allocator[0]);
  if (table_in_use == &original[2]) std::atomic_ref(table_in_use).store(&table[2]);
}

}  // namespace cudatrace::checker
