#include "analyzer/causes/copy/copy.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/code/link_map.h"
#include "analyzer/model/failures/failures.h"
#include "analyzer/model/host/startup.h"

namespace cudatrace {

const Cause kNotADeviceVariable = add_cause({
    .id = "not-a-device-variable",
    .family = kCopyFamily,
    .title = "A symbol is not a __device__ variable",
    .meaning =
        "The calls that take a symbol know a __device__ or __constant__ variable by the address of its host shadow.",
    .symptoms = "\"invalid device symbol\" (13) from cudaMemcpyToSymbol, cudaMemcpyFromSymbol or cudaGetSymbolAddress.",
    .evidence = "The address is outside the program's data, or no image of its file can have been lost.",
    .remedy = "Pass the variable itself: not its address, its name in quotes, a host array or an allocation.",
    .codes = {"cudaErrorInvalidSymbol"},
});

namespace {

// A runtime gives the same code for a true variable whose image was never registered or did not load.
bool may_be_a_lost_variable(const Failure& failure, const Binary& binary) {
  const Process& process = *failure.process;
  constexpr int kFirstWithPublicLoads = 12000;
  const RdcModules modules = modules_of(process, binary);
  const auto loads_unseen = [](const CudaRuntime& runtime) {
    return belongs_to_program(runtime) && runtime.version < kFirstWithPublicLoads;
  };
  const auto failed_to_load = [](const Failure& earlier) { return earlier.image() != nullptr; };
  return !modules.compiled.empty() || !modules.device_linked.empty() ||
         std::ranges::count(process.stacks().binaries(failure.stack), &binary) == 0 ||
         (process.last_launch() == 0 && std::ranges::any_of(runtimes_of(process), loads_unseen)) ||
         std::ranges::any_of(failures_before(failure), failed_to_load);
}

}  // namespace

std::optional<Diagnosis> not_a_device_variable(const Failure& failure) {
  const std::optional<uint64_t> symbol = failure.call->find(Role::symbol);
  if (!symbol || !failure.has_result(result::kInvalidSymbol) || failure.driver != nullptr) return std::nullopt;
  const Process& process = *failure.process;
  const Binary* binary = process.binary_holding(*symbol, failure.time);
  if (binary != nullptr && may_be_a_lost_variable(failure, *binary)) return std::nullopt;

  const Pointee pointee = check_pointer(failure, *symbol, 0, failure.time);
  const bool is_cudas = pointee.is(Pointee::State::live) || pointee.is(Pointee::State::null);
  const std::string what = binary != nullptr ? "an address in the program that starts no __device__ variable"
                           : is_cudas        ? describe_pointee(pointee)
                                             : "an address on the stack or the heap";
  Diagnosis found(kNotADeviceVariable, is_cudas ? Confidence::proven : Confidence::likely,
                  "{} needs a __device__ or __constant__ variable, and was given {}", failure.name(), what);
  if (binary != nullptr) {
    found.because("It may be a host variable, a name in quotes, or an element after a variable's first.");
  } else if (!is_cudas) {
    found.because("In C++, &variable makes the call take the address of a temporary pointer.");
  }
  add_history(found, process, pointee);
  found.fix(Audience::author, "{}",
            pointee.is(Pointee::State::live)
                ? "use cudaMemcpy for memory that was allocated"
                : "pass the variable itself, with no & and no quotes, and put any offset in the offset argument");
  return found;
}

}  // namespace cudatrace
