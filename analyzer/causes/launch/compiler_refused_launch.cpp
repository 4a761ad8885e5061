// Triton holds a kernel's shared memory against the GPU's limit by itself, so no call to CUDA fails.
#include <charconv>

#include "analyzer/causes/launch/launch.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// The exception's arguments are the bytes needed, the limit, and the name of the resource.
std::vector<uint64_t> numbers_in_message(std::string_view message) {
  std::vector<uint64_t> numbers;
  for (const std::string_view word : split(message, ' ')) {
    const std::string_view digits = word.substr(word.starts_with('(') ? 1 : 0);
    uint64_t number = 0;
    if (std::from_chars(digits.data(), digits.data() + digits.size(), number).ec == std::errc())
      numbers.push_back(number);
  }
  return numbers;
}

}  // namespace

std::optional<Diagnosis> compiler_refused_launch(const Failure& failure) {
  const Process& process = *failure.process;
  const Raised& raised = failure.as<RaisedChain>()->front();
  const std::vector<uint64_t> numbers = numbers_in_message(raised.message);
  if (!contains(raised.type, "OutOfResources") || !contains(raised.message, "shared memory") || numbers.size() != 2)
    return std::nullopt;
  for (const auto& [ordinal, device] : process.trace().devices) {
    if (attribute(device, DeviceAttribute::shared_bytes_per_block_opt_in) != numbers[1] || numbers[0] <= numbers[1])
      continue;
    Diagnosis found(kLaunchSharedMemoryTooLarge, Confidence::proven,
                    "a Triton kernel needs {} bytes of shared memory a block; this GPU ({}) has {}", numbers[0],
                    device_label(device), numbers[1]);
    found.because("Triton refused the launch by itself, with {}.", raised.type);
    found.fix(Audience::author, "lower the kernel's num_stages or its block sizes on this GPU");
    return found;
  }
  return std::nullopt;
}

}  // namespace cudatrace
