// The rows follow the documentation of cuTexObjectCreate, cuSurfObjectCreate, cuArray3DCreate and cudaError_t.
// Some of what it forbids is left out, because the driver accepts it and so it explains no refusal.
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/arguments/constraint.h"

namespace cudatrace {

const Cause kTextureInvalid = add_cause({
    .id = "texture-invalid",
    .family = kArgumentFamily,
    .title = "The description of a texture, a surface or an array breaks a rule",
    .meaning = "Textures need aligned addresses and pitches, sizes within the GPU's limits, and 1, 2 or 4 channels.",
    .symptoms = "1, 20, 26 or 27 from cudaCreateTextureObject or cudaMallocArray, often only for some image sizes.",
    .evidence = "The member of the descriptor, its value, and the documented constraint with this GPU's limit.",
    .remedy = "Allocate images with cudaMallocPitch, and zero each descriptor before filling it in.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "cudaErrorInvalidChannelDescriptor", "cudaErrorInvalidFilterSetting",
              "cudaErrorInvalidNormSetting"},
});

namespace constraints {
namespace {

constexpr std::string_view kUsePitch = "allocate the image with cudaMallocPitch, and use the pitch that it returns";
constexpr std::string_view kZeroIt = "set the whole descriptor to zero before filling it in";
constexpr std::string_view kSplitIt = "split the data among several textures, or read it through a plain pointer";
constexpr std::string_view kPadChannels = "use 1, 2 or 4 channels of one size; pad RGB data to RGBA";
constexpr int kLayered = 0x01;
constexpr int kSurface = 0x02;
constexpr int kCubemap = 0x04;
// The formats and kinds after these are compressed or packed, and some of them have three channels.
constexpr int kFloatFormat = 0x20;
const Test kIsPlainKind = {"desc.f", at_most, 2};

const Documented textures({"TexObjectCreate", "CreateTextureObject"}, kTextureInvalid,
                          {
                              {{"resType", at_most, 3}, kZeroIt},
                              {{"hArray|array.array|devPtr", other_than, 0},
                               "allocate the memory first, and check that resType fits it"},
                              {{"pitchInBytes", multiple_of, gpu("TEXTURE_PITCH_ALIGNMENT")}, kUsePitch},
                              {{"devPtr", multiple_of, gpu("TEXTURE_ALIGNMENT")},
                               "start the texture at an aligned address, and add the offset to its coordinates"},
                              {{"pitchInBytes", at_most, gpu("MAXIMUM_TEXTURE2D_LINEAR_PITCH")}, kSplitIt},
                              {{"pitch2D.width", at_most, gpu("MAXIMUM_TEXTURE2D_LINEAR_WIDTH")}, kSplitIt},
                              {{"pitch2D.height", at_most, gpu("MAXIMUM_TEXTURE2D_LINEAR_HEIGHT")}, kSplitIt},
                              {{"numChannels", one_of, set(1, 2, 4)}, kPadChannels},
                              {{"pResDesc.flags", equal_to, 0}, kZeroIt},
                          });

const Documented surfaces({"SurfObjectCreate", "CreateSurfaceObject"}, kTextureInvalid,
                          {
                              {{"resType", equal_to, 0},
                               "copy the data into an array from cudaMallocArray: a surface takes nothing else"},
                              {{"hArray|array.array", other_than, 0}, "allocate the array first"},
                              {{"pResDesc.flags", equal_to, 0}, kZeroIt},
                          });

const Test kIsFlat = {or_zero("Depth"), equal_to, 0};
const Test kIsVolume = {"Flags", one_of, set(0, kSurface)};

const Documented mipmaps(
    {"MipmappedArrayCreate"}, kTextureInvalid,
    {
        {{"Width", at_most, gpu("MAXIMUM_TEXTURE2D_MIPMAPPED_WIDTH")}, kSplitIt, {kIsFlat, {"Height", other_than, 0}}},
        {{"Height", at_most, gpu("MAXIMUM_TEXTURE2D_MIPMAPPED_HEIGHT")}, kSplitIt, {kIsFlat}},
    });

const Documented arrays(
    {"ArrayCreate", "Array3DCreate", "MipmappedArrayCreate"}, kTextureInvalid,
    {
        {{"NumChannels", one_of, set(1, 2, 4)}, kPadChannels, {{"Format", at_most, kFloatFormat}}},
        {{"Width", at_least, 1}, "skip an empty image"},
        {{"Width", at_most, gpu("MAXIMUM_TEXTURE1D_WIDTH")}, kSplitIt, {kIsFlat, {"Height", equal_to, 0}}},
        {{"Width", at_most, gpu("MAXIMUM_TEXTURE2D_WIDTH")}, kSplitIt, {kIsFlat, {"Height", other_than, 0}}},
        {{"Height", at_most, gpu("MAXIMUM_TEXTURE2D_HEIGHT")}, kSplitIt, {kIsFlat}},
        {{"Width", at_most, gpu("MAXIMUM_TEXTURE3D_WIDTH")},
         "give the extent in elements, not in bytes, or split the volume",
         {kIsVolume, {"Depth", other_than, 0}}},
        {{"Height", at_most, gpu("MAXIMUM_TEXTURE3D_HEIGHT")}, kSplitIt, {kIsVolume, {"Depth", other_than, 0}}},
        {{"Height", at_least, 1}, "give a volume all three extents", {kIsVolume, {"Depth", other_than, 0}}},
        {{"Depth", at_most, gpu("MAXIMUM_TEXTURE2D_LAYERED_LAYERS")},
         "spread the layers over several arrays",
         {{"Flags", one_of, set(kLayered, kLayered | kSurface)}, {"Height", other_than, 0}}},
        {{"Width", equal_to, "Height"}, "make the faces of a cube map square", {{"Flags", with_bits, kCubemap}}},
        {{"Depth", multiple_of, 6}, "give a cube map six faces", {{"Flags", with_bits, kCubemap}}},
    });

// The runtime refuses the rest by itself.
const Documented channels({"CreateTextureObject", "MallocArray", "Malloc3DArray", "MallocMipmappedArray"},
                          kTextureInvalid,
                          {
                              {{"desc.w", other_than, 0}, kPadChannels, {{"desc.z", other_than, 0}, kIsPlainKind}},
                              {{"desc.x", one_of, set(8, 16, 32)},
                               "use channels of 8, 16 or 32 bits; fetch a double as an int2",
                               {kIsPlainKind}},
                              {{"desc.y", equal_to, "desc.x"}, kPadChannels, {{"desc.y", other_than, 0}}},
                          },
                          {result::kInvalidChannelDescriptor});

const Documented filters(
    {"CreateTextureObject"}, kTextureInvalid,
    {{{"filterMode", equal_to, 0},
      "only floats can be interpolated: use cudaReadModeNormalizedFloat, float data or cudaFilterModePoint",
      {{"readMode", equal_to, 0}}}},
    {result::kInvalidFilterSetting});

const Documented read_modes({"CreateTextureObject"}, kTextureInvalid,
                            {{{"readMode", equal_to, 0},
                              "use cudaReadModeElementType: only 8-bit and 16-bit integers can be normalized"}},
                            {result::kInvalidNormSetting});

}  // namespace
}  // namespace constraints
}  // namespace cudatrace
