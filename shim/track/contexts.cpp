#include "shim/track/contexts.h"

#include "shim/core/driver.h"
#include "shim/track/counters.h"
#include "shim/track/kernels.h"
#include "shim/track/objects.h"

namespace cudatrace::shim {

void track_new_context(const Call& call) {
  const uint64_t handle = call[Role::handle];
  const bool is_primary = call.info.action == Action::retain_primary;
  if (is_primary) primary_context_of(call[Role::device]) = handle;
  if (is_primary && find_object(ObjectKind::context, handle)) return;
  retire_counter(handle);
  format::Object context = new_object(call, ObjectKind::context, handle);
  context.context = handle;
  context.parent = is_primary ? 1 : 0;
  add_object(context);
}

void track_context_end(const Call& call) {
  if (call.info.action == Action::release_primary) {
    // Old runtimes retain it through a private table, so only the driver knows whether this release was the last.
    unsigned flags = 0;
    int active = 1;
    driver.cuDevicePrimaryCtxGetState(static_cast<int>(call[Role::device]), &flags, &active);
    if (active != 0) return;
  }
  const uint64_t context = call.has(Role::device) ? primary_context_of(call[Role::device]).load() : call[Role::handle];
  distrust_kernel_handles();
  retire_counter(context);
  if (context != 0) end_context(context, call.moment(call.record.start));
}

}  // namespace cudatrace::shim
