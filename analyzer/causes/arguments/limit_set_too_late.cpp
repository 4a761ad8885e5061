#include <ranges>

#include "analyzer/causes/argument_text.h"
#include "analyzer/causes/arguments/arguments.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/process/attributes.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

const Cause kLimitSetTooLate = add_cause({
    .id = "limit-set-too-late",
    .family = kArgumentFamily,
    .title = "A limit or flag was set when it could no longer change",
    .meaning = "The sizes of the device heap and of printf's buffer are fixed once a kernel that uses them has run. "
               "Older drivers also fix a GPU's flags when its context starts.",
    .symptoms = "\"invalid argument\" (1) from cudaDeviceSetLimit, or 708 from cudaSetDeviceFlags.",
    .evidence = "The kernels that ran in the context before the call, or the call that made the context.",
    .remedy = "Set it once, before any other use of the GPU.",
    .codes = {"CUDA_ERROR_INVALID_VALUE", "CUDA_ERROR_PRIMARY_CONTEXT_ACTIVE"},
});

namespace {

constexpr size_t kKernelsListed = 5;

// The device function whose first use fixes that CUlimit.
std::string_view fixed_by(const Argument& limit) {
  constexpr std::string_view kFunctions[] = {"", "printf", "malloc or free"};
  return limit.column.type.ends_with("imit") && limit.value < std::size(kFunctions) ? kFunctions[limit.value] : "";
}

// The kernels that have run in the call's context, in the order of their first launches.
std::vector<const Kernel*> kernels_run_before(const Attempt& attempt) {
  const Process& process = attempt.process();
  const Object* context = process.objects().alive(ObjectKind::context, attempt.failure().context, attempt.time());
  std::vector<const Kernel*> kernels;
  for (const auto& [id, kernel] : process.trace().kernels) {
    const bool is_here = context != nullptr && (kernel.context == 0 || kernel.context == context->handle);
    if (is_here && kernel.launched >= context->created.time && kernel.launched < attempt.time())
      kernels.push_back(&kernel);
  }
  std::ranges::sort(kernels, {}, &Kernel::launched);
  return kernels;
}

}  // namespace

std::optional<Diagnosis> limit_set_too_late(const Failure& failure) {
  if (!failure.has_result(result::kInvalidValue) || !failure.innermost().find(Role::attribute)) return std::nullopt;
  const Attempt attempt(failure);
  const Argument* limit = attempt.with_role(Role::attribute);
  const std::vector<const Kernel*> kernels = kernels_run_before(attempt);
  const Device* device = failure.device();
  if (limit == nullptr || fixed_by(*limit).empty() || kernels.empty()) return std::nullopt;
  if (device != nullptr && attempt.call()[Role::value] > device->memory_bytes) return std::nullopt;
  const std::optional<Precedent> precedent = precedent_of(attempt);
  Diagnosis found(
      kLimitSetTooLate, precedent && precedent->differences.empty() ? Confidence::proven : Confidence::likely,
      "{} cannot change {} once a kernel that calls {} has run", failure.name(), limit->text, fixed_by(*limit));
  auto& rows = found.because("{} had run in this context:", counted(kernels.size(), "kernel")).rows;
  for (const Kernel* kernel : kernels | std::views::take(kKernelsListed))
    rows.push_back({short_name(kernel_name(kernel))});
  if (precedent) show_precedent(found, attempt, *precedent);
  found.fix(Audience::author,
            "set the limit once, before the first launch, and skip the call when "
            "cudaDeviceGetLimit already gives enough");
  return found;
}

std::optional<Diagnosis> flags_set_too_late(const Failure& failure) {
  if (!failure.has_result(result::kPrimaryContextActive)) return std::nullopt;
  const auto contexts = failure.process->objects().alive_of_kind(ObjectKind::context, failure.time);
  if (contexts.empty()) return std::nullopt;
  Diagnosis found(kLimitSetTooLate, Confidence::proven, "{} came after the GPU's context had started", failure.name());
  const auto current = std::ranges::find(contexts, failure.context, &Object::handle);
  add_moment(found, *failure.process, "It was started",
             (current != contexts.end() ? *current : contexts.front())->created);
  found.fix(Audience::author, "make this call before that one, which may mean before a library is loaded or imported");
  return found;
}

}  // namespace cudatrace
