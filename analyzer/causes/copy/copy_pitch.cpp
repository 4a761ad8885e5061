#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/attributes.h"

namespace cudatrace {

const Cause kCopyPitch = add_cause({
    .id = "copy-pitch",
    .family = kCopyFamily,
    .title = "A 2D or 3D copy has a wrong pitch",
    .meaning = "The pitch is the distance between rows in bytes. It cannot be less than the width of a row, or more "
               "than the GPU's limit.",
    .symptoms = "\"invalid pitch argument\" (12) or 1.",
    .evidence = "Each pitch against the width and the limit.",
    .remedy = "Give width and pitch in bytes, and use the pitch that cudaMallocPitch returned.",
    .codes = {"cudaErrorInvalidPitchValue"},
});

namespace {

// Empty when the pitch is in order.
std::string pitch_fault(const Failure& failure, const Transfer& transfer, const TransferSide& side) {
  // With a single row the driver never looks at the pitch, though the runtime does.
  if (transfer.height == 1 && transfer.depth == 1 && !failure.has_result(result::kInvalidPitch)) return "";
  if (side.pitch < transfer.width) return fmt::format("less than the {} bytes of a row", transfer.width);
  const Device* device = failure.device();
  const uint64_t limit = device != nullptr ? attribute(*device, DeviceAttribute::max_pitch).value_or(0) : 0;
  return limit != 0 && side.pitch > limit ? fmt::format("above this GPU's limit of {}", limit) : "";
}

}  // namespace

std::optional<Diagnosis> copy_pitch(const Failure& failure, const Transfer& transfer) {
  if (!transfer.pitched) return std::nullopt;
  for (const TransferSide& side : transfer.sides) {
    const std::string fault = pitch_fault(failure, transfer, side);
    const bool slices_overlap = transfer.depth > 1 && side.slice_rows < transfer.height;
    if (fault.empty() && !slices_overlap) continue;
    Diagnosis found(kCopyPitch, Confidence::proven, "the {} of {} has {}", side.role(), failure.name(),
                    fault.empty()
                        ? fmt::format("slices of {} rows, fewer than the {} to copy", side.slice_rows, transfer.height)
                        : fmt::format("a pitch of {} bytes, {}", side.pitch, fault));
    found.because("The pitch is the distance from one row to the next, in bytes.");
    if (const Object* memory = side.pointee.object; memory != nullptr && pitch_of(*memory) != 0) {
      add_moment(found, *failure.process, fmt::format("That memory was given a pitch of {} bytes", pitch_of(*memory)),
                 memory->created);
    }
    found.fact("pitch_bytes", side.pitch).fact("width_bytes", transfer.width);
    found.fix(Audience::author,
              "give each side its own pitch, in bytes: what cudaMallocPitch returned, or the size of a whole row");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
