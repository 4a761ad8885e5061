#include "shim/sources/actions.h"

#include "shim/compilers/library.h"
#include "shim/evidence/failure.h"
#include "shim/evidence/jit.h"
#include "shim/track/collectives.h"
#include "shim/track/contexts.h"
#include "shim/track/images.h"
#include "shim/track/init.h"
#include "shim/track/kernels.h"
#include "shim/track/launches.h"
#include "shim/track/marks.h"
#include "shim/track/objects.h"
#include "shim/track/older_objects.h"
#include "shim/track/registrations.h"
#include "shim/track/replays.h"
#include "shim/track/streams.h"
#include "shim/track/tickets.h"

namespace cudatrace::shim {
namespace {

// These also apply to a call that failed.
void track(Call& call) {
  switch (call.info.action) {
    case Action::launch:
    case Action::set_node:
      return track_launch(call);
    case Action::launch_graph:
      return track_graph_launch(call);
    case Action::runtime_launch:
      return read_launch_attributes(call);
    case Action::init:
      return track_init(call);
    case Action::begin_capture:
      return track_begin_capture(call);
    case Action::end_capture:
      return track_end_capture(call);
    case Action::load:
      return track_load(call);
    case Action::get_module:
      return track_get_module(call);
    case Action::get_kernel:
      return track_get_kernel(call);
    case Action::get_function:
    case Action::use_kernel:
      return track_kernel_use(call);
    case Action::create:
      return note_image_of_variable(call);
    case Action::add_to_link:
      return track_link_input(call);
    default:
      return;
  }
}

void track_success(Call& call) {
  switch (call.info.action) {
    case Action::create:
      return create_object(call);
    case Action::retain:
      return retain_physical_memory(call[Role::handle]);
    case Action::destroy:
      admit_older_handle(call);
      return destroy_object(call);
    case Action::create_context:
    case Action::retain_primary:
      return track_new_context(call);
    case Action::destroy_context:
    case Action::release_primary:
    case Action::reset_primary:
      return track_context_end(call);
    case Action::record_event:
      return track_event_record(call);
    case Action::unload:
      distrust_kernel_handles();
      return destroy_object(call);
    case Action::subscribe:
      call.is_logged = call.is_driver();  // the shim does not read CUPTI's results
      return;
    case Action::create_link:
      return track_new_link(call);
    case Action::destroy_link:
      return track_link_end(call);
    case Action::register_image:
      return track_register_image(call);
    case Action::register_kernel:
      return track_register_kernel(call);
    case Action::unregister_image:
      return track_unregister_image(call);
    default:
      return;
  }
}

}  // namespace

void prepare_call(Call& call) {
  ask_about_older_object(call);
  if (call.has(Role::keys)) read_jit_options(call);
  if (call.is_compiler()) prepare_compiler_call(call);
  if (call.info.action == Action::init) prepare_init();
  if (call.info.action == Action::load) prepare_load(call);
  if (call.info.action == Action::begin_capture) prepare_begin_capture();
  if (call.thread.takes_tickets) prepare_tickets(call);
  if (call.thread.marks_launches) prepare_marks(call);
  if (call.info.api == format::Api::nccl) prepare_nccl_call(call);
  prepare_replays(call);
  flush(call.record.start, (call.info.flags & kBlocks) != 0 ? 100 * kMillisecond : kSecond);
}

void finish_call(Call& call) {
  track(call);
  if (call.record.result == kSuccess) track_success(call);
  if (call.thread.marks_launches) track_marks(call);
  if (call.thread.takes_tickets) track_tickets(call);
  if (call.info.api == format::Api::nccl) track_nccl_call(call);
  track_replays(call);
  if (!call.is_logged) return;
  call.write();
  if (call.is_compiler()) track_compiler_call(call);
  if (call.failed()) record_failure(call);
  if (call.info.action == Action::set_node || (call.record.flags & format::Call::kCaptured) != 0) {
    call.thread.ring.keep(Keep::graph);
  }
}

}  // namespace cudatrace::shim
