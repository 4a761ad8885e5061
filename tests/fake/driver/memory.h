// Device memory is only addresses: copies are checked and move nothing. Host memory is real.
#pragma once

#include "tests/fake/driver/objects.h"

namespace cudatrace::fake {

struct Allocation {
  enum class Kind { device, pool, managed, pinned, registered, mapping, global };

  Kind kind = Kind::device;
  CUdeviceptr begin = 0;
  uint64_t size = 0;
  Context* context = nullptr;  // none for memory that outlives contexts
  Device* device = nullptr;

  [[nodiscard]] bool is_host() const { return kind == Kind::pinned || kind == Kind::registered; }
  [[nodiscard]] bool holds(CUdeviceptr address, uint64_t bytes) const { return bytes <= begin + size - address; }
};

constexpr uint64_t round_up(uint64_t size, uint64_t unit) { return (size + unit - 1) / unit * unit; }
inline CUdeviceptr address_of(const void* pointer) { return reinterpret_cast<CUdeviceptr>(pointer); }

std::optional<Allocation> allocation_at(CUdeviceptr address);
void add_allocation(const Allocation& allocation);
void remove_allocation(const Allocation& allocation);
CUdeviceptr reserve_addresses(uint64_t size);
void free_memory_of(const Context& context);
CUresult allocate_on_device(CUdeviceptr* out, uint64_t size, Allocation::Kind kind);
bool array_holds(CUarray array, size_t row_bytes, size_t rows);

// Whether every byte is in one allocation, or in adjoining mappings.
bool is_mapped(CUdeviceptr address, uint64_t bytes);

}  // namespace cudatrace::fake
