// A kernel launch in one form, whichever function made it.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/model/process/failure.h"

namespace cudatrace {

struct Dim3 {
  uint32_t x = 0;
  uint32_t y = 0;
  uint32_t z = 0;

  uint64_t count() const;    // it stops at the largest uint64_t
  std::string text() const;  // "64 x 32", or "256"
  bool operator==(const Dim3&) const = default;
};

struct KernelArgument {
  uint64_t size = 0;
  Bytes bytes;  // shorter than `size` where the record was cut

  // Nothing unless it is eight bytes, as a pointer is.
  std::optional<uint64_t> word() const;
};

// What one launch may ask for, by its own attributes. The first leaves that to the kernel's. CUDA numbers them alike.
enum class Allowance : uint32_t { by_kernel, portable, non_portable, oversized };

struct Launch {
  const Call* call = nullptr;
  const Kernel* kernel = nullptr;  // null when the driver never gave out a handle for it
  uint64_t function = 0;           // as passed: a handle, or to the runtime a host address
  Dim3 grid;
  Dim3 block;
  std::optional<Dim3> cluster;
  uint64_t shared_bytes = 0;  // dynamic
  uint64_t stream = 0;        // as stream_of gives it
  bool cooperative = false;
  bool in_graph = false;  // captured, or a graph's node: it did not run at this call
  std::optional<uint64_t> argument_buffer_size;
  Allowance cluster_allowance = Allowance::by_kernel;
  Allowance shared_memory_allowance = Allowance::by_kernel;

  // Empty when the layout is unknown.
  std::vector<KernelArgument> arguments() const;
};

// Nothing for a call that neither launches a kernel nor puts one into a graph.
std::optional<Launch> launch_of(const Process& process, const Call& call);
// From the driver's launch where there was one, otherwise from the runtime's.
std::optional<Launch> launch_of(const Failure& failure);

// Demangled in full; shorten it with short_name. Empty when unknown.
std::string kernel_name(const Kernel* kernel);
// Also from the name that was looked up, the registration, or the symbol at the host address.
std::string kernel_name(const Failure& failure);
std::string mangled_kernel_name(const Failure& failure);

// A programmatic dependent launch, which may begin while the kernel before it still runs.
bool is_dependent_launch(const Call& call);

}  // namespace cudatrace
