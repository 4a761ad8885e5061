#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/rule.h"
#include "analyzer/support/text.h"

namespace cudatrace {

const Cause kLaunchArgumentsMismatch = add_cause({
    .id = "launch-arguments-mismatch",
    .family = kLaunchFamily,
    .title = "The arguments do not match the kernel's parameters",
    .meaning = "A launch through the driver API is not type-checked. The arguments were missing, given in two ways at "
               "once, or of another size than the kernel takes.",
    .symptoms = "1 or 701 from the launch.",
    .evidence = "What was passed against the kernel's parameter layout.",
    .remedy =
        "Pass one pointer for each parameter in kernelParams, or one buffer of the right size and alignment in extra.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_LAUNCH_OUT_OF_RESOURCES"},
});

namespace {

// Empty when nothing is wrong with the way in which they were passed.
std::string argument_fault(const RefusedLaunch& refused) {
  const Call& call = *refused.launch.call;
  const std::optional<uint64_t> expected = refused.needs.parameter_bytes;
  const std::optional<uint64_t> buffer = refused.launch.argument_buffer_size;
  const bool has_list = call[Role::arguments] != 0;
  const bool has_extra = call[Role::extra] != 0;
  if (has_list && has_extra) return "was given its arguments twice, in kernelParams and in extra";
  if (!expected) return "";
  if (buffer && buffer != expected)
    return fmt::format("takes {} bytes of arguments, and was given a buffer of {}", *expected, *buffer);
  if (*expected == 0 || has_extra) return "";
  if (!has_list) return fmt::format("takes {} bytes of arguments, and was given none", *expected);
  return call.has(Call::kUnreadable) ? "was given a list of arguments in which a pointer is missing or bad" : "";
}

}  // namespace

std::optional<Diagnosis> arguments_mismatch(const RefusedLaunch& refused) {
  const std::string fault = argument_fault(refused);
  if (fault.empty()) return std::nullopt;
  const std::optional<uint64_t> buffer = refused.launch.argument_buffer_size;
  // Drivers accept a buffer that is too short.
  const bool certain =
      !refused.launch.call->has(Call::kUnreadable) && (!buffer || buffer >= refused.needs.parameter_bytes);
  Diagnosis found(kLaunchArgumentsMismatch, certain ? Confidence::proven : Confidence::likely, "{} {}", refused.name,
                  fault);
  if (const Kernel* kernel = refused.launch.kernel; kernel != nullptr && kernel->layout && !kernel->layout->empty()) {
    auto& rows = found.because("Its parameters:").rows;
    for (const auto& [offset, size] : kernel->layout->pairs())
      rows.push_back({counted(size, "byte"), fmt::format("at offset {}", offset)});
  }
  found.fix(Audience::author,
            "pass one pointer for each parameter in kernelParams, or in extra one buffer of exactly that layout");
  return found;
}

}  // namespace cudatrace
