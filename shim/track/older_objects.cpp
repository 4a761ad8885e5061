#include "shim/track/older_objects.h"

#include "shim/core/driver.h"
#include "shim/track/objects.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

bool is_new_to_the_table(ObjectKind kind, uint64_t handle) {
  return handle != 0 && !find_object(kind, handle) && !keep_objects_at(handle);
}

void admit_older_memory(const Call& call) {
  constexpr uint32_t kOnHost = 1;  // CU_MEMORYTYPE_HOST
  const uint64_t handle = call.argument(Role::handle);
  if (!is_new_to_the_table(call.info.kind, handle)) return;
  const format::Pointer answer = ask_about_pointer(handle);
  const bool is_on_host = call.info.kind != ObjectKind::device_memory;
  if (answer.result != 0 || answer.range_begin != handle || (answer.memory_type == kOnHost) != is_on_host) return;
  add_object({.kind = answer.is_managed != 0 ? ObjectKind::managed_memory : call.info.kind,
              .device = answer.device,
              .handle = handle,
              .size = answer.range_size,
              .context = answer.context,
              .created = {.time = settings().attach_time}});
}

// Retaining a context that is active only counts a reference.
void ask_for_primary_context(int device) {
  unsigned flags = 0;
  int active = 0;
  uint64_t context = 0;
  if (primary_context_of(device) != 0) return;
  driver.cuDevicePrimaryCtxGetState(device, &flags, &active);
  if (active == 0 || !driver.cuDevicePrimaryCtxRelease_v2 || driver.cuDevicePrimaryCtxRetain(&context, device) != 0)
    return;
  driver.cuDevicePrimaryCtxRelease_v2(device);
  primary_context_of(device) = context;
}

}  // namespace

void ask_about_older_object(const Call& call) {
  if (call.info.effect != Effect::release || settings().attach_time == 0 || !driver.initialized) return;
  const Action action = call.info.action;
  const ObjectKind kind = call.info.kind;
  if (action == Action::release_primary || action == Action::reset_primary) {
    ask_for_primary_context(static_cast<int>(call.argument(Role::device)));
  } else if (action == Action::destroy && (kind == ObjectKind::device_memory || kind == ObjectKind::pinned_memory ||
                                           kind == ObjectKind::registered_memory)) {
    admit_older_memory(call);
  }
}

void admit_older_handle(const Call& call) {
  const ObjectKind kind = call.info.kind;
  const bool is_handle = kind == ObjectKind::stream || kind == ObjectKind::event || kind == ObjectKind::graph ||
                         kind == ObjectKind::graph_exec;
  if (settings().attach_time == 0 || !is_handle || !is_new_to_the_table(kind, call[Role::handle])) return;
  add_object({.kind = kind, .handle = call[Role::handle], .created = {.time = settings().attach_time}});
}

}  // namespace cudatrace::shim
