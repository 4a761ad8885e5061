// What the documentation demands of calls about managed, host, pool and virtual memory, and of batched copies.
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/arguments/constraint.h"
#include "analyzer/model/process/coverage.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/support/saturating.h"
#include "shim/format/arguments.h"

namespace cudatrace {

const Cause kWrongMemoryKind = add_cause({
    .id = "wrong-memory-kind",
    .family = kArgumentFamily,
    .title = "The call does not take this kind of memory",
    .meaning = "Prefetching needs managed memory, a device pointer for the host's needs pinned memory, and the calls "
               "of virtual memory need a mapping. What a call reads on the host cannot be in the GPU's memory.",
    .symptoms = "\"invalid argument\" (1) from a call that is given a pointer, or a crash inside it.",
    .evidence = "The allocation that holds the pointer, against the kinds that the function is documented to take.",
    .remedy = "Allocate the buffer with the matching function, or skip the call for other kinds.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace constraints {
namespace {

using enum ObjectKind;

// The GPU's is a multiple of the host's page, so that is the bound where the driver was not asked.
Values granularity(const Attempt& attempt) {
  for (const auto& record : attempt.failure().records<format::Granularity>()) {
    if (record.device_bytes != 0)
      return {{record.device_bytes, "what cuMemGetAllocationGranularity gives for this GPU"}};
    if (record.host_page_bytes != 0) return {{record.host_page_bytes, "the size of the host's pages"}};
  }
  return {};
}

// Reservations that adjoin count as one.
const Term kReservedAtPtr = each("ptr", [](const Attempt& attempt, const Argument& ptr) -> std::optional<Value> {
  if (!Coverage(attempt.process()).all_allocations()) return std::nullopt;
  auto reservations = attempt.process().objects().alive_of_kind(reservation, attempt.time());
  std::ranges::sort(reservations, {}, &Object::handle);
  uint64_t end = ptr.value;
  for (const Object* range : reservations) {
    if (covers(*range, end)) end = capped_sum(range->handle, range->size);
  }
  return Value{end - ptr.value, "the size of the reservation at ptr"};
});

Term size_at_ptr(ObjectKind kind) {
  return each("ptr", [=](const Attempt& attempt, const Argument& ptr) {
    const Object* object = attempt.process().objects().alive(kind, ptr.value, attempt.time());
    return object != nullptr ? std::optional(Value{object->size, "the size with which the range was made"})
                             : std::nullopt;
  });
}

const Term kMappingsInRange = each("ptr", [](const Attempt& attempt, const Argument& ptr) {
  return Value{attempt.overlapping(mapping, ptr.value, attempt.call()[Role::size]).size(),
               "the number of mappings already in the range"};
});

const Term kOffsetInMapping = each("ptr", [](const Attempt& attempt, const Argument& ptr) -> std::optional<Value> {
  const Pointee pointee = attempt.pointee(ptr.value);
  if (!pointee.is(Pointee::State::live)) return std::nullopt;
  return Value{pointee.offset(), "the offset of ptr in its mapping", &ptr, true};
});

// Only a GPU that can access pageable memory takes hints about the host's.
Values hinted_kinds(const Attempt& attempt) {
  const Values pageable = gpu("PAGEABLE_MEMORY_ACCESS").values(attempt);
  if (pageable.empty()) return {};
  const uint64_t on_host = pageable.front().number != 0 ? set(kHost, pinned_memory, registered_memory) : 0;
  return {{set(managed_memory, global_variable) | on_host}};
}

// The handle that it was given, where that means the legacy stream.
Values legacy_stream(const Attempt& attempt) {
  return stream_of(attempt.call()) == kLegacyStream ? Values{{attempt.call()[Role::stream]}} : Values();
}

constexpr std::string_view kRoundUp = "round it up to a multiple of what cuMemGetAllocationGranularity gives";
constexpr std::string_view kSkipEmpty = "skip the call when the size is 0";
constexpr std::string_view kPassZero = "pass 0";
constexpr std::string_view kPinFirst = "allocate it with cudaHostAlloc, or pin it with cudaHostRegister first";
constexpr std::string_view kOnlyMapped = "use this call only on what cuMemMap has mapped";
constexpr std::string_view kWholeMappings = "give whole mappings, each as cuMemMap made it";
constexpr std::string_view kSetLocation = "set the location's type, as to CU_MEM_LOCATION_TYPE_DEVICE, and its id";
constexpr std::string_view kSetPinned = "set it to CU_MEM_ALLOCATION_TYPE_PINNED";

// These are values of CUmemLocationType.
constexpr int kOnDevice = 1;
constexpr int kOnHost = 2;
constexpr int kOnCurrentNode = 4;

const Documented managed_hints({"MemPrefetchAsync", "MemAdvise", "StreamAttachMemAsync"}, kWrongMemoryKind,
                               {{{"devPtr|dptr", memory_in, hinted_kinds},
                                 "allocate it with cudaMallocManaged, or skip this hint for other memory"}});

const Documented managed_ranges({"MemPrefetchAsync", "MemAdvise"}, kArgumentInvalid,
                                {
                                    {{"count", at_most, room_at("devPtr")}, "keep the range inside its allocation"},
                                    {{"count", at_least, 1}, kSkipEmpty},
                                    {{"flags", equal_to, 0}, kPassZero},
                                });

const Documented host_pointers({"MemHostGetDevicePointer"}, kWrongMemoryKind,
                               {{{"p", memory_in, set(pinned_memory, registered_memory)}, kPinFirst}});
const Documented host_flags({"MemHostGetFlags"}, kWrongMemoryKind,
                            {{{"p", memory_in, set(pinned_memory, registered_memory, managed_memory)}, kPinFirst}});

const Documented registrations({"MemHostRegister"}, kWrongMemoryKind,
                               {{{"p", memory_in, set(kHost)}, "register only ordinary memory of the host"}});

const Documented pool_pointers({"MemPoolExportPointer"}, kWrongMemoryKind,
                               {{{"ptr", memory_in, set(pool_memory)},
                                 "allocate it from a shareable pool, with cudaMallocFromPoolAsync"}});

const Documented mapped_pointers({"MemSetAccess", "MemRetainAllocationHandle"}, kWrongMemoryKind,
                                 {{{"ptr|addr", memory_in, set(mapping)}, kOnlyMapped}});
// The driver unmaps reserved addresses that have no mapping without complaint.
const Documented unmapped_pointers({"MemUnmap"}, kWrongMemoryKind,
                                   {{{"ptr", memory_in, set(mapping)}, kOnlyMapped, {{kReservedAtPtr, equal_to, 0}}}});

const Documented sizes({"MemAlloc", "MemAllocManaged", "MemAllocPitch", "MemHostRegister"}, kArgumentInvalid,
                       {
                           {{"bytesize|WidthInBytes|Height", at_least, 1}, kSkipEmpty},
                           {{"ElementSizeBytes", one_of, set(4, 8, 16)}, "pass 4 for smaller elements"},
                           {{"flags", one_of, set(1, 2)}, "pass cudaMemAttachGlobal"},
                       });

const Documented pools(
    {"MemPoolCreate", "MemPoolSetAccess", "GraphAddMemAllocNode"}, kArgumentInvalid,
    {
        {{"allocType", other_than, 0}, kSetPinned},
        {{"location.type", other_than, 0}, kSetLocation},
        {{"poolProps.location.type", other_than, kOnCurrentNode}, "name the NUMA node itself"},
        {{"handleTypes", equal_to, 0}, "name a NUMA node for a shareable pool", {{"location.type", equal_to, kOnHost}}},
    },
    {result::kInvalidValue, result::kNotSupported});

const Documented physical({"MemCreate"}, kArgumentInvalid,
                          {
                              {{"size", multiple_of, granularity}, kRoundUp, {{"locationType", equal_to, kOnDevice}}},
                              {{"size", at_least, 1}, kSkipEmpty},
                              {{"type", other_than, 0}, kSetPinned},
                              {{"locationType", other_than, 0}, kSetLocation},
                              {{"requestedHandleTypes", equal_to, 0},
                               "name a NUMA node for shareable memory",
                               {{"locationType", equal_to, kOnHost}}},
                              {{"flags", equal_to, 0}, kPassZero},
                          });

const Documented reservations({"MemAddressReserve"}, kArgumentInvalid,
                              {{{"size|addr", multiple_of, granularity}, kRoundUp},
                               {{"size", at_least, 1}, kSkipEmpty}});

const Documented freed_reservations({"MemAddressFree"}, kArgumentInvalid,
                                    {{{"size", equal_to, size_at_ptr(reservation)},
                                      "free each reservation whole, with its own size"}});

const Documented mappings(
    {"MemMap"}, kArgumentInvalid,
    {
        {{"ptr|size", multiple_of, granularity}, kRoundUp},
        {{"offset", equal_to, 0}, "map each handle from its start, and make several smaller ones if need be"},
        {{"size", equal_to, made("handle", "size")}, "map each handle whole, as cuMemCreate allocated it"},
        {{kReservedAtPtr, other_than, 0}, "reserve the addresses with cuMemAddressReserve first"},
        {{kMappingsInRange, equal_to, 0}, "unmap the range first, or map at its end"},
        {{"flags", equal_to, 0}, kPassZero},
    },
    {result::kInvalidValue, result::kNotSupported});

const Documented mapped_ranges({"MemUnmap", "MemSetAccess"}, kArgumentInvalid,
                               {
                                   {{kOffsetInMapping, equal_to, 0}, kWholeMappings},
                                   {{"size", at_least, size_at_ptr(mapping)}, kWholeMappings},
                                   {{"location.type", other_than, 0}, kSetLocation},
                               });
const Documented accessed_ranges({"MemSetAccess"}, kArgumentInvalid,
                                 {{{"size", at_most, room_at("ptr")}, "give only the range that is mapped"}});

const Documented exports({"MemExportToShareableHandle"}, kArgumentInvalid,
                         {{{made("handle", "requestedHandleTypes"), with_bits, "handleType"},
                           "ask for that type of handle in the CUmemAllocationProp of cuMemCreate"}});

const Documented batch_streams(
    {"MemcpyBatchAsync", "Memcpy3DBatchAsync", "MemPrefetchBatchAsync", "MemDiscardBatchAsync"}, kArgumentInvalid,
    {
        {{"hStream|stream", other_than, legacy_stream}, "create a stream: a batch cannot go to the default one"},
        {{"count|numOps", at_least, 1}, "skip the call for an empty batch"},
    });

const Documented batches({"MemcpyBatchAsync"}, kArgumentInvalid,
                         {
                             {{"numAttrs", at_least, 1}, "pass one set of attributes, with its srcAccessOrder"},
                             {{"numAttrs", at_most, "count"}, "pass at most one set of attributes for each copy"},
                             {{"attrsIdxs[0]", equal_to, 0},
                              "have the first set of attributes start at the first copy"},
                             {{"srcAccessOrder", other_than, 0}, "set it, as to cudaMemcpySrcAccessOrderStream"},
                             {{"dsts|srcs", other_than, 0}, "leave the empty buffers out of the batch"},
                             {{"sizes", at_least, 1}, "leave the empty copies out of the batch"},
                             {{"sizes", at_most, room_at("dsts")}, "keep each copy inside its destination"},
                             {{"sizes", at_most, room_at("srcs")}, "keep each copy inside its source"},
                         });

constexpr std::string_view kAlignFill = "fill unaligned memory a byte at a time, with cuMemsetD8";
const Documented fills_of_16({"cuMemset*D16*"}, kArgumentInvalid, {{{"dstDevice", multiple_of, 2}, kAlignFill}});
const Documented fills_of_32({"cuMemset*D32*"}, kArgumentInvalid, {{{"dstDevice", multiple_of, 4}, kAlignFill}});

}  // namespace
}  // namespace constraints
}  // namespace cudatrace
