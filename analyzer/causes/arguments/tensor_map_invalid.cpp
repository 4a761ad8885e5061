// The rows follow the documentation of cuTensorMapEncodeTiled and cuTensorMapEncodeIm2col.
// The limit on the whole box is not documented; it was measured on driver 580.
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/arguments/constraint.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {

const Cause kTensorMapInvalid = add_cause({
    .id = "tensor-map-invalid",
    .family = kArgumentFamily,
    .title = "The description of a tensor map breaks a rule",
    .meaning = "The tensor memory accelerator (TMA) needs an address and strides that are multiples of 16 bytes, no "
               "empty dimension, and a box that fits its swizzle.",
    .symptoms = "1 from cuTensorMapEncodeTiled, or \"Failed to initialize the TMA descriptor\", only for some shapes.",
    .evidence = "The argument or the element, its value, and the documented constraint.",
    .remedy = "Pad the tensor's rows to a multiple of 16 bytes, or use a kernel without TMA for such shapes.",
    .codes = {"CUDA_ERROR_INVALID_VALUE"},
});

namespace constraints {
namespace {

// These are values of CUtensorMapInterleave, CUtensorMapSwizzle and CUtensorMapDataType.
constexpr int kInterleave32 = 2;
constexpr int kSwizzle32 = 1;
constexpr int kSwizzle64 = 2;
constexpr int kSwizzle128 = 3;
constexpr int kPacked8 = 13;
constexpr uint64_t kElementBytes[] = {1, 2, 4, 4, 8, 8, 2, 4, 8, 2, 4, 4, 4};

Values inner_box_bytes(const Attempt& attempt) {
  const auto type = attempt.named("tensorDataType");
  const auto inner = attempt.named("boxDim[0]|channelsPerPixel");
  if (type.empty() || inner.empty() || type.front()->value >= std::size(kElementBytes)) return {};
  return {{capped_product(inner.front()->value, kElementBytes[type.front()->value]),
           fmt::format("the size of {} in bytes", inner.front()->name)}};
}

Values box_bytes(const Attempt& attempt) {
  Values bytes = inner_box_bytes(attempt);
  const auto sides = attempt.named("boxDim");
  // A step above 1 skips elements, so fewer are loaded.
  const auto skips = [](const Argument* step) { return step->value > 1; };
  if (bytes.empty() || sides.empty() || std::ranges::any_of(attempt.named("elementStrides"), skips)) return {};
  for (const Argument* side : std::span(sides).subspan(1))
    bytes[0].number = capped_product(bytes[0].number, side->value);
  return {{bytes[0].number, "the size of the box in bytes"}};
}

constexpr std::string_view kAlignTensor = "pass a tensor that starts at an aligned address; copy a slice that does not";
constexpr std::string_view kPadRows =
    "pad the tensor's inner dimension, so that each stride in bytes is such a multiple";
constexpr std::string_view kNarrowBox = "make the box's inner dimension smaller, or the swizzle wider";

const Test kIsPlain = {"interleave", equal_to, 0};
const Test kIsInterleaved32 = {"interleave", equal_to, kInterleave32};
const Test kIsPacked16 = {"tensorDataType", one_of, set(14, 15)};

const Documented tensor_maps(
    {"TensorMapEncodeTiled", "TensorMapEncodeIm2col", "TensorMapEncodeIm2colWide", "TensorMapReplaceAddress"},
    kTensorMapInvalid,
    {
        {{"tensorDataType", at_most, kPacked8 - 1},
         "use a type that is not packed: those need sm_100 or later",
         {{gpu("COMPUTE_CAPABILITY_MAJOR"), at_most, 9}}},
        {{"tensorRank", one_of, set(1, 2, 3, 4, 5)}, "merge dimensions that are contiguous"},
        {{"tensorRank", at_least, 3}, "use no interleaving for this tensor", {{"interleave", other_than, 0}}},
        {{"globalDim", at_least, 1}, "skip the kernel for an empty tensor"},
        {{"globalDim", at_most, uint64_t{1} << 32}, "split the tensor, and check that its size is not negative"},
        {{"globalAddress", multiple_of, 16}, kAlignTensor},
        {{"globalAddress", multiple_of, 32}, kAlignTensor, {kIsInterleaved32}},
        {{"globalStrides", multiple_of, 16}, kPadRows},
        {{"globalStrides", multiple_of, 32}, kPadRows, {kIsInterleaved32}},
        {{"globalStrides", at_most, (uint64_t{1} << 40) - 1},
         "compute the strides in 64 bits, and pass no negative one"},
        {{"boxDim", at_least, 1}, "give the box a size in every dimension"},
        {{"boxDim|channelsPerPixel", at_most, 256}, "load the tile in several smaller boxes"},
        {{"pixelsPerColumn", at_most, 1024}, "load fewer pixels at a time"},
        {{inner_box_bytes, multiple_of, 16}, "widen the box's inner dimension", {kIsPlain, {"boxDim[0]", at_least, 1}}},
        {{inner_box_bytes, at_most, 32}, kNarrowBox, {kIsPlain, {"swizzle", equal_to, kSwizzle32}}},
        {{inner_box_bytes, at_most, 64}, kNarrowBox, {kIsPlain, {"swizzle", equal_to, kSwizzle64}}},
        {{inner_box_bytes, at_most, 128},
         "make the box's inner dimension smaller",
         {kIsPlain, {"swizzle", at_least, kSwizzle128}}},
        {{"elementStrides", at_least, 1}, "use a step of 1 to load every element"},
        {{"elementStrides", at_most, 8}, "use a step of 1 to load every element: these are not the tensor's strides"},
        {{box_bytes, at_most, gpu("MAX_SHARED_MEMORY_PER_MULTIPROCESSOR")},
         "use a box that fits in shared memory",
         {kIsPlain}},
        {{"oobFill", equal_to, 0}, "fill with zeros: an integer has no NaN", {{"tensorDataType", at_most, 5}}},
    });

// No GPU that has these types has confirmed their rows.
const Documented packed_types(
    tensor_maps.functions, kTensorMapInvalid,
    {
        {{"globalAddress", multiple_of, 32}, kAlignTensor, {kIsPacked16}},
        {{"globalStrides", multiple_of, 32}, kPadRows, {kIsPacked16}},
        {{"globalDim[0]", multiple_of, 128}, kPadRows, {kIsPacked16}},
        {{"globalDim[0]", multiple_of, 2}, kPadRows, {{"tensorDataType", equal_to, kPacked8}}},
        {{"boxDim[0]|channelsPerPixel", equal_to, 128}, "load this packed type 128 at a time", {kIsPacked16}},
    },
    {}, Confidence::likely);

}  // namespace
}  // namespace constraints
}  // namespace cudatrace
