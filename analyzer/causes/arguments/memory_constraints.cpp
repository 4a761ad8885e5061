// What the documentation demands of calls about managed, host, pool and virtual memory, and of batched copies.
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/arguments/constraint.h"
#include "analyzer/model/failures/bounds.h"
#include "analyzer/model/work/work_graph.h"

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

std::vector<Value> known(std::optional<uint64_t> number, std::string label) {
  return number ? std::vector<Value>{{*number, std::move(label)}} : std::vector<Value>();
}

std::vector<Value> granularity(const Attempt& attempt, const Term& /*term*/) {
  return known(mapping_granularity(attempt), "what cuMemGetAllocationGranularity gives for this GPU");
}

std::vector<Value> page_size(const Attempt& attempt, const Term& /*term*/) {
  return known(host_page_size(attempt), "the size of the host's pages");
}

std::vector<Value> reserved_at_ptr(const Attempt& attempt, const Term& /*term*/) {
  return known(reserved_from(attempt, attempt.call()[Role::handle]), "the size of the reservation at ptr");
}

template <ObjectKind Kind>
std::vector<Value> size_at_ptr(const Attempt& attempt, const Term& /*term*/) {
  const uint64_t address = or_zero("ptr").values(attempt).front().number;
  const Object* object = attempt.process().objects().alive(Kind, address, attempt.time());
  return known(object != nullptr ? std::optional(object->size) : std::nullopt,
               "the size with which the range was made");
}

std::vector<Value> mappings_in_range(const Attempt& attempt, const Term& /*term*/) {
  const Call& call = attempt.call();
  return known(overlapping(attempt, mapping, call[Role::handle], call[Role::size]).size(),
               "the number of mappings already in the range");
}

std::vector<Value> offset_in_mapping(const Attempt& attempt, const Term& /*term*/) {
  const Value pointer = or_zero("ptr").values(attempt).front();
  const Pointee pointee = attempt.pointee(pointer.number);
  if (!pointee.is(Pointee::State::live)) return {};
  return {{pointee.offset(), "the offset of ptr in its mapping", pointer.argument, true}};
}

std::vector<Value> legacy_stream(const Attempt& attempt, const Term& /*term*/) {
  const Argument* given = attempt.with_role(Role::stream);
  if (given == nullptr || stream_of(attempt.call()) != kLegacyStream) return {};
  return {{given->value, ""}};
}

constexpr std::string_view kRoundUp = "round it up to a multiple of what cuMemGetAllocationGranularity gives";
constexpr std::string_view kSkipEmpty = "skip the call when the size is 0";
constexpr std::string_view kPassZero = "pass 0";
constexpr std::string_view kUseManaged = "allocate it with cudaMallocManaged, or skip this hint for other memory";
constexpr std::string_view kSetLocation = "set the location's type, as to CU_MEM_LOCATION_TYPE_DEVICE, and its id";
constexpr std::string_view kSetPinned = "set it to CU_MEM_ALLOCATION_TYPE_PINNED";

// These are values of CUmemLocationType.
constexpr int kOnDevice = 1;
constexpr int kOnHost = 2;
constexpr int kOnCurrentNode = 4;

const Documented managed_hints({"MemPrefetchAsync", "MemAdvise", "StreamAttachMemAsync"}, kWrongMemoryKind,
                               {
                                   {{"devPtr|dptr", memory_in, kinds({managed_memory, global_variable})},
                                    kUseManaged,
                                    {{gpu("PAGEABLE_MEMORY_ACCESS"), equal_to, 0}}},
                                   {{"devPtr|dptr", memory_in,
                                     kinds({kHost, managed_memory, global_variable, pinned_memory, registered_memory})},
                                    kUseManaged,
                                    {{gpu("PAGEABLE_MEMORY_ACCESS"), other_than, 0}}},
                               });

const Documented managed_ranges({"MemPrefetchAsync", "MemAdvise"}, kArgumentInvalid,
                                {
                                    {{"count", at_most, room_at("devPtr")}, "keep the range inside its allocation"},
                                    {{"count", at_least, 1}, kSkipEmpty},
                                    {{"flags", equal_to, 0}, kPassZero},
                                });

const Documented host_pointers({"MemHostGetDevicePointer", "MemHostGetFlags"}, kWrongMemoryKind,
                               {{{"p", memory_in, kinds({pinned_memory, registered_memory, managed_memory})},
                                 "allocate it with cudaHostAlloc, or pin it with cudaHostRegister first"}});

const Documented registrations({"MemHostRegister"}, kWrongMemoryKind,
                               {{{"p", memory_in, kinds({kHost})}, "register only ordinary memory of the host"}});

const Documented pool_pointers({"MemPoolExportPointer"}, kWrongMemoryKind,
                               {{{"ptr", memory_in, kinds({pool_memory})},
                                 "allocate it from a shareable pool, with cudaMallocFromPoolAsync"}});

const Documented mapped_pointers({"MemSetAccess", "MemUnmap", "MemRetainAllocationHandle"}, kWrongMemoryKind,
                                 {{{"ptr|addr", memory_in, kinds({mapping})},
                                   "use this call only on what cuMemMap has mapped"}});

const Documented sizes({"MemAlloc", "MemAllocManaged", "MemAllocPitch", "MemHostRegister"}, kArgumentInvalid,
                       {
                           {{"bytesize|WidthInBytes|Height", at_least, 1}, kSkipEmpty},
                           {{"ElementSizeBytes", one_of, set({4, 8, 16})}, "pass 4 for smaller elements"},
                           {{"flags", one_of, set({1, 2})}, "pass cudaMemAttachGlobal"},
                       });

const Documented pools(
    {"MemPoolCreate", "MemPoolSetAccess", "GraphAddMemAllocNode"}, kArgumentInvalid,
    {
        {{"allocType", other_than, 0}, kSetPinned},
        {{"location.type", other_than, 0}, kSetLocation},
        {{"poolProps.location.type", other_than, kOnCurrentNode}, "name the NUMA node itself"},
        {{"handleTypes", equal_to, 0}, "name a NUMA node for a shareable pool", {{"location.type", equal_to, kOnHost}}},
    });

const Documented physical({"MemCreate"}, kArgumentInvalid,
                          {
                              {{"size", multiple_of, {granularity}}, kRoundUp, {{"locationType", equal_to, kOnDevice}}},
                              {{"size", at_least, 1}, kSkipEmpty},
                              {{"type", other_than, 0}, kSetPinned},
                              {{"locationType", other_than, 0}, kSetLocation},
                              {{"requestedHandleTypes", equal_to, 0},
                               "name a NUMA node for shareable memory",
                               {{"locationType", equal_to, kOnHost}}},
                              {{"flags", equal_to, 0}, kPassZero},
                          });

const Documented reservations({"MemAddressReserve"}, kArgumentInvalid,
                              {
                                  {{"size|addr", multiple_of, {page_size}}, kRoundUp},
                                  {{"size", multiple_of, {granularity}}, kRoundUp},
                                  {{"size", at_least, 1}, kSkipEmpty},
                              });

const Documented freed_reservations({"MemAddressFree"}, kArgumentInvalid,
                                    {{{"size", equal_to, {size_at_ptr<reservation>}},
                                      "free each reservation whole, with its own size"}});

const Documented mappings(
    {"MemMap"}, kArgumentInvalid,
    {
        {{"ptr|size", multiple_of, {granularity}}, kRoundUp},
        {{"offset", equal_to, 0}, "map each handle from its start, and make several smaller ones if need be"},
        {{"size", equal_to, made("handle", "size")}, "map each handle whole, as cuMemCreate allocated it"},
        {{{reserved_at_ptr}, other_than, 0}, "reserve the addresses with cuMemAddressReserve first"},
        {{{mappings_in_range}, equal_to, 0}, "unmap the range first, or map at its end"},
        {{"flags", equal_to, 0}, kPassZero},
    },
    {result::kInvalidValue, result::kNotSupported});

const Documented mapped_ranges(
    {"MemUnmap", "MemSetAccess"}, kArgumentInvalid,
    {
        {{{offset_in_mapping}, equal_to, 0}, "give whole mappings, each as cuMemMap made it"},
        {{"size", at_most, room_at("ptr")}, "give only the range that is mapped"},
        {{"size", at_least, {size_at_ptr<mapping>}}, "give whole mappings, each as cuMemMap made it"},
        {{"location.type", other_than, 0}, kSetLocation},
    });

const Documented exports({"MemExportToShareableHandle"}, kArgumentInvalid,
                         {{{made("handle", "requestedHandleTypes"), with_bits, "handleType"},
                           "ask for that type of handle in the CUmemAllocationProp of cuMemCreate"}});

const Documented batch_streams(
    {"MemcpyBatchAsync", "Memcpy3DBatchAsync", "MemPrefetchBatchAsync", "MemDiscardBatchAsync"}, kArgumentInvalid,
    {
        {{"hStream|stream", other_than, {legacy_stream}}, "create a stream: a batch cannot go to the default one"},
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
const Documented fills_of_16({"MemsetD16", "MemsetD16Async", "MemsetD2D16", "MemsetD2D16Async"}, kArgumentInvalid,
                             {{{"dstDevice", multiple_of, 2}, kAlignFill}});
const Documented fills_of_32({"MemsetD32", "MemsetD32Async", "MemsetD2D32", "MemsetD2D32Async"}, kArgumentInvalid,
                             {{{"dstDevice", multiple_of, 4}, kAlignFill}});

}  // namespace
}  // namespace constraints
}  // namespace cudatrace
