// The words in which the .txt files of this folder say what a function means. Both halves use them, and the generator
// reads the enumerators from this file. A trace holds their names rather than their numbers, so they may be reordered.
#pragma once

#include <cstddef>
#include <cstdint>

namespace cudatrace::format {

// What a function is for, whichever API it belongs to.
enum class Effect : uint8_t {
  other,         // Only a function that nobody has described has this effect.
  init,          // It starts CUDA, or asks whether there is a GPU at all.
  device,        // It picks a GPU, or asks about one.
  probe,         // It asks a question or a favour, and "no" is a usual answer.
  read,          // It fetches an answer that the program counts on getting.
  last_error,    // It returns the error that an earlier call left behind.
  create,        // It makes an object that is neither memory nor code, such as a stream or a library's handle.
  configure,     // It changes a setting that later calls depend on.
  share,         // It exports an object to another process or API, or imports one.
  map,           // It makes memory that already exists reachable.
  allocate,      // It takes device, managed or pinned memory, or addresses.
  release,       // It frees, destroys or unloads.
  load,          // It loads or links device code.
  lookup,        // It finds a kernel or a variable in loaded code.
  compile,       // It is a step of NVRTC or nvJitLink.
  launch,        // It launches a kernel.
  transfer,      // It copies or fills memory.
  enqueue,       // It puts any other work into a stream.
  compute,       // It asks a library for a computation.
  communicate,   // It exchanges data with other ranks.
  record_event,  // It marks a place in a stream or a context.
  await_event,   // It makes later work on the GPU wait for such a mark.
  wait,          // It makes the host wait for the GPU.
  capture,       // It begins, steers or ends the capture of a stream.
  graph_node,    // It puts a kernel into a graph.
  graph_edit,    // It changes a graph in any other way.
  graph_launch,  // It launches a graph.
};

enum class Trait : uint8_t {
  query,         // The shim only counts a call that succeeds.
  counted,       // The same, though it is no question: the driver's call inside it says all that it would.
  plain,         // The shim logs every call, but takes a stack only when it fails.
  brief,         // It never waits, so the shim reads only the coarse clock at its end, and at its start if it is plain.
  blocks,        // It may wait for the GPU.
  lazy,          // It is never the reason to open a trace.
  drains,        // Its success proves that the earlier work in its stream has finished.
  async,         // It is a transfer that returns before it is done.
  fills,         // It writes a value rather than copying.
  cooperative,   // It launches blocks that must all be resident at once.
  partial,       // It is a step of a link, and yields no code yet.
  collective,    // Every rank of the communicator must make the same call.
  begins_group,  // The calls up to the end of the group are only noted, and then issued together.
  ends_group,
  aborts,  // It ends a communicator without waiting for its operations.
};

// What an argument is to its function.
enum class Role : uint8_t {
  // These describe the object that the call makes, uses or ends. format::ObjectKind says what each kind keeps in them.
  handle,
  size,
  flags,
  parent,

  // types.txt gives each of these to the first input of the right type.
  device,
  context,
  stream,
  event,
  module,  // a CUmodule or a CUlibrary
  graph,
  graph_exec,
  communicator,

  end_event,    // the later of two events
  child_graph,  // a graph that is embedded or cloned
  attribute,    // which attribute or limit is set
  value,        // what it is set to

  // Device code.
  name,      // of a kernel, an input or an entry point
  variable,  // the name of a __device__ variable
  symbol,    // the host's address for a __device__ variable
  path,
  image,
  count,  // of the options or attributes in `keys` and `values`
  keys,
  values,

  // A launch.
  kernel,
  grid,   // Its x; y and z are the next columns.
  block,  // Its x; y and z are the next columns, and in the driver the dynamic shared bytes follow them.
  shared_bytes,
  arguments,
  extra,

  // An operation between ranks.
  unique_id,  // the first word of an ncclUniqueId
  ranks,
  rank,
  root,
  peer,
  elements,
  data_type,
  reduction,
  colour,    // which part of a split the rank joins
  sort_key,  // what orders the ranks in that part
  excluded,  // an array of `count` ranks

  // The extent of an allocation or a transfer. A linear one has only a width.
  width,
  height,
  depth,
  element_size,
  element_format,  // a CUarray_format
  channels,
  location_type,  // a CUmemLocationType

  // The two sides of a transfer. An address has the role that says where the function takes it to be.
  direction,  // a cudaMemcpyKind
  offset,     // into `symbol`
  src,
  src_host,
  src_device,
  src_array,
  src_type,  // a CUmemorytype, which chooses among the three before it
  src_pitch,
  src_rows,  // in one slice
  src_x,
  src_y,
  src_z,
  dst,
  dst_host,
  dst_device,
  dst_array,
  dst_type,
  dst_pitch,
  dst_rows,
  dst_x,
  dst_y,
  dst_z,
};
inline constexpr size_t kRoleCount = static_cast<size_t>(Role::dst_z) + 1;

}  // namespace cudatrace::format
