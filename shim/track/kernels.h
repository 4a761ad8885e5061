// The kernel handles that the driver has given out, with their names and parameter layouts.
#pragma once

#include "shim/core/call.h"
#include "shim/format/objects.h"

namespace cudatrace::shim {

// The parameters that lie within kMostArgumentBytes.
struct ParameterLayout {
  struct Parameter {
    uint16_t offset;
    uint16_t size;
  };
  mutable uint32_t epoch = 0;  // when it was last found right
  uint16_t count = 0;
  uint16_t size = 0;
  bool is_known = false;
  std::array<Parameter, 32> parameters;
};

struct Kernel {
  format::Kernel* record = nullptr;
  // Copies from the record, which spare each launch a visit to its page.
  format::Id id = 0;
  format::Id image = 0;
  const Kernel* origin = nullptr;  // the CUkernel that a CUfunction came from
  bool is_library_kernel = false;
  std::atomic<bool> has_run = false;
  std::atomic<bool> outlasts_sync = false;
  std::atomic<const ParameterLayout*> layout = nullptr;
};

void track_get_kernel(Call& call);
void track_kernel_use(Call& call);

// Sets Call::kernel for a handle. One that the shim has not seen is only asked about once the driver has accepted it.
void identify_kernel(Call& call, uint64_t handle);

// The kernel, if it has run before and all that the shim knows of it still holds.
const Kernel* familiar_kernel(uint64_t handle);

// Null when unknown. The handle must be one that the driver has just accepted.
const ParameterLayout* layout_of(Kernel& kernel);

// The same without asking the driver, for a launch that failed for some other reason.
const ParameterLayout* known_layout_of(const Kernel* kernel);

// After an unload a handle may be given out again for another kernel, by a route that the shim does not see.
void distrust_kernel_handles();

// Whether a failed call's result shows that the driver took its kernel handle for a real one.
bool accepted_kernel_handle(const Call& call);

}  // namespace cudatrace::shim
