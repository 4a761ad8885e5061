// A NaN that mattered, traced back to arithmetic, to memory that nothing had written, or to the pattern beside a
// buffer.
#include <algorithm>
#include <span>

#include "analyzer/causes/check/check.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/model/process/ending.h"
#include "analyzer/model/work/kernel_origin.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/frameworks.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

const Cause kNanOrigin = add_cause({
    .id = "nan-origin",
    .family = kCheckFamily,
    .title = "A NaN reached the host or an assertion",
    .meaning = "Some launch made a NaN from finite inputs, or overflowed to an infinity that a later one turned into "
               "NaN. Everything computed from it is NaN too, so it shows far from where it began.",
    .symptoms = "A loss of nan, or an assertion about probabilities.",
    .evidence = "A scan behind each launch follows the NaN from buffer to buffer. One that never reaches the host, as "
                "in padding or in a step that a loss scaler skips, is no finding.",
    .remedy = "Keep the operation's inputs inside its domain, or compute it in a wider type.",
});

const Cause kUninitializedRead = add_cause({
    .id = "uninitialized-read",
    .family = kCheckFamily,
    .title = "A kernel computed from memory that nothing had written",
    .meaning = "cudaMalloc and torch.empty do not clear memory. It is often zero when it is fresh, so the result is "
               "right until the memory has been used before.",
    .symptoms = "A first step that is right, and later ones that are wrong or differ from run to run.",
    .evidence = "New memory is filled with NaN, but for a few words of zero. The launch's result was NaN only where "
                "that poison had been, and it reached the host.",
    .remedy = "Clear the buffer with cudaMemset or torch.zeros, or write all of it before it is read.",
});

namespace {

std::string full_kernel_name(const Process& process, const CheckedWork& work) {
  return kernel_name(find_id(process.trace().kernels, work.kernel));
}

// The largest int has the bits of the GPU's NaN, and only a kernel's types can tell them apart.
bool works_on_integers(const Process& process, const CheckedWork& work) {
  const Kernel* kernel = find_id(process.trace().kernels, work.kernel);
  if (kernel == nullptr) return true;
  const auto has_floats = [](std::string_view text) {
    return contains_any(lower_case(text), {"float", "double", "half", "complex", "f16", "f32", "f64"});
  };
  const auto has_integers = [](std::string_view text) { return contains_any(text, {"int", "long", "short"}); };
  const auto parameters = kernel_parameters(kernel->name);
  if (parameters && work.argument - 1 < parameters->size() && (*parameters)[work.argument - 1].pointer) {
    const std::string& type = (*parameters)[work.argument - 1].type;
    if (has_floats(type) || (has_integers(type) && !contains(type, "int4") && !contains(type, "int2")))
      return !has_floats(type);
  }
  const std::string name = kernel_name(kernel);
  return contains(name, "at::native::") && !has_floats(name) && has_integers(name);
}

// A loss scaler lets gradients overflow, and skips that step. Their norm is often logged all the same.
bool is_scalers_overflow(const Process& process, const NanTrail& trail) {
  const auto unscales = [](const auto& entry) { return contains(entry.second.name, "non_finite_check_and_unscale"); };
  const CheckedWork& first = trail.overflow.time != 0 ? trail.overflow : trail.origin;
  return is_on_backward_thread(process, call_of(process, first)) &&
         std::ranges::any_of(process.trace().kernels, unscales);
}

std::string_view type_of_nan(const Process& process, const NanTrail& trail) {
  const std::string name = lower_case(full_kernel_name(process, trail.origin));
  if (trail.bits != 16) return trail.bits == 64 ? "float64" : "float32";
  if (contains_any(name, {"bfloat16", "bf16"})) return "bfloat16";
  return contains_any(name, {"half", "f16", "fp16"}) ? "float16" : "a 16-bit type";
}

std::string name_and_place(const Process& process, const CheckedWork& work) {
  const std::string place = work_place(process, work);
  return place.empty() ? work_name(process, work) : fmt::format("{} at {}", work_name(process, work), place);
}

void add_path(Diagnosis& found, const CheckView& view) {
  const auto& [process, check] = view;
  const NanTrail& trail = check.trail;
  const std::span path = std::span(trail.path).first(std::min<size_t>(trail.steps, trail.path.size()));
  if (!path.empty()) {
    auto& rows = found.because("It then passed through {}:", counted(trail.steps, "launch", "launches")).rows;
    for (const CheckedWork& step : path) {
      if (&step == &path.back() && trail.steps > path.size()) rows.push_back({"...", ""});
      const std::vector row = {work_name(process, step), work_place(process, step)};
      if (rows.empty() || rows.back() != row) rows.push_back(row);
    }
  }
  if (work_place(process, check.work).empty()) return;
  found.because("{}", check.kind == FailedCheck::kNanAtFault ? "It failed an assertion" : "It reached the host").stack =
      work_stack(process, check.work);
}

// What an operation of PyTorch's makes for its own result or workspace, it writes before it reads.
bool is_operations_own(const Process& process, const NanTrail& trail, const CheckedBuffer& buffer) {
  if (!is_tensor(buffer) || is_programs_kernel(process, trail.origin)) return false;
  const auto python_part = [&](Id id) {
    Stack stack = process.stack(id);
    std::erase_if(stack, [](const Frame& frame) { return !frame.python; });
    return place_of(stack, stack.size());
  };
  return python_part(buffer.stack) == python_part(trail.origin.stack);
}

Diagnosis read_unwritten(const CheckView& view) {
  const auto& [process, check] = view;
  const NanTrail& trail = check.trail;
  const bool is_input = trail.source == NanTrail::kUnwrittenInput;
  const CheckedBuffer& buffer = is_input ? trail.input : trail.buffer;
  CheckedWork reader = trail.origin;
  if (is_input) reader.argument = trail.input_argument;
  const bool is_proven = (trail.flags & (NanTrail::kControlled | NanTrail::kInDoubt)) == NanTrail::kControlled;
  Diagnosis found(kUninitializedRead, is_proven ? Confidence::proven : Confidence::likely,
                  "{} computed from {}, {}which nothing had written", work_name(process, reader),
                  buffer_name(process, reader, buffer), is_input ? "all or part of " : "");
  point_at_work(found, process, reader);
  add_buffer(found, process, "The buffer", buffer);
  found.because("--check fills new memory with {}, so the result may differ in this run.",
                (trail.flags & NanTrail::kInteger) != 0 ? "large numbers" : "NaN");
  if ((trail.flags & NanTrail::kControlled) == 0) {
    found.because("It may instead have made a NaN of its own. If one stays once the buffer is cleared, it did.");
  }
  found.fix(Audience::author, "{}",
            is_tensor(buffer) ? "make that tensor with torch.zeros in place of torch.empty, or write all of it first"
                              : "clear that buffer with cudaMemset once it is allocated, or write all of it first");
  return found;
}

Diagnosis read_beside_buffer(const CheckView& view) {
  const auto& [process, check] = view;
  const NanTrail& trail = check.trail;
  const bool is_before = (trail.flags & NanTrail::kOnlyAtStart) != 0;
  CheckedWork reader = trail.origin;
  reader.argument = trail.input_argument;
  const std::string name = trail.input.size != 0 ? buffer_name(process, reader, trail.input) : "one of its inputs";
  Diagnosis found(kBufferOverrun, Confidence::likely, "{} read just {} of {}", work_name(process, reader),
                  is_before ? "before the start" : "past the end", name);
  point_at_work(found, process, reader);
  if (trail.input.size != 0) add_buffer(found, process, "The buffer", trail.input);
  found.because(
      "--check puts NaN around each buffer. Its inputs were finite, and only the {} {} of its output became NaN.",
      is_before ? "first" : "last", trail.count == 1 ? "element" : counted(trail.count, "element"));
  found.fix(Audience::author, "leave out the {} element, or clamp the index of its neighbour",
            is_before ? "first" : "last");
  return found;
}

struct NanAdvice {
  Patterns operations;  // any part of the name, in lower case
  std::string_view text;
};

std::string_view advice_on_nan(const Process& process, const NanTrail& trail) {
  static const NanAdvice kAdvice[] = {
      {{"sqrt", "norm", "std", "dist"},
       "a square root is NaN below zero, and its gradient is infinite at zero: add a small eps under it"},
      {{"softmax", "attention"},
       "a row that is masked throughout has no softmax: leave one position of each row unmasked"},
      {{"nll_loss", "cross_entropy"}, "a mean over no targets is 0/0: skip batches in which every label is ignored"},
      {{"log"}, "a logarithm is infinite at zero and NaN below it: clamp its input, or use log_softmax"},
      {{"acos", "asin", "atanh"}, "keep its input strictly between -1 and 1, with a clamp"},
      {{"exp"}, "subtract the largest value before the exponential, or use logsumexp"},
      {{"pow"}, "a negative base has no fractional power, and the gradient at zero may be infinite: clamp the base"},
      {{"div", "reciprocal", "mean"},
       "keep the divisor away from zero, with a small eps or a mask before the division"},
  };
  const bool has_overflow = trail.overflow.time != 0;
  const CheckedWork& first = has_overflow ? trail.overflow : trail.origin;
  const std::string operation = lower_case(operation_of(process, call_of(process, first)));
  const bool is_half = type_of_nan(process, trail) == "float16";
  const auto is_optimizer = [](const Frame& frame) { return contains(frame.file, "torch/optim/"); };
  if (is_half && std::ranges::any_of(process.stack(first.stack), is_optimizer)) {
    return "float16 rounds the optimizer's eps and small squares to zero: keep the weights in float32 and use "
           "autocast, "
           "or use bfloat16";
  }
  // An infinity that was written on purpose is a mask, and the mistake lies in what was done with it.
  const bool is_mask = contains_any(operation, {"fill", "full", "where", "triu"});
  const std::string decisive = is_mask ? lower_case(operation_of(process, call_of(process, trail.origin))) : operation;
  for (const NanAdvice& advice : kAdvice) {
    const auto is_named = [&](std::string_view part) { return contains(decisive, part); };
    if (std::ranges::any_of(advice.operations, is_named) && !(is_half && has_overflow && !is_mask)) return advice.text;
  }
  if (is_half && has_overflow && !is_mask)
    return "float16 ends at 65504: compute that step in float32 or bfloat16, or scale it down";
  if (has_overflow && !is_mask)
    return "find why those values grow without bound: a learning rate or a time step may be too large";
  return "look in it for 0/0, for infinity minus infinity or times zero, and for a root or logarithm of a negative "
         "number";
}

Diagnosis began_in_arithmetic(const CheckView& view, std::string_view outcome) {
  const auto& [process, check] = view;
  const NanTrail& trail = check.trail;
  const bool has_overflow = trail.overflow.time != 0;
  const bool is_uploaded = trail.source == NanTrail::kUploaded;
  const CheckedWork& first = has_overflow ? trail.overflow : trail.origin;
  // A read just outside an input would have found a NaN too, and a library's kernel makes none.
  const bool may_be_overrun = !has_overflow && !is_uploaded && is_programs_kernel(process, first);
  const bool is_proven = (trail.flags & NanTrail::kInDoubt) == 0 && !may_be_overrun &&
                         trail.source != NanTrail::kUnwrittenInput && check.kind != FailedCheck::kNanTested;
  Diagnosis found(kNanOrigin, is_proven ? Confidence::proven : Confidence::likely, "{}, and it {} {}", outcome,
                  is_uploaded    ? "came from the host through"
                  : has_overflow ? "began as an infinity in"
                                 : "began in",
                  name_and_place(process, first));
  point_at_work(found, process, first);
  found.fact("type", type_of_nan(process, trail));
  if (is_uploaded) {
    found.because("The data held {} when it was copied to the GPU.", counted(trail.count, "NaN"));
    found.fix(Audience::author, "check that data on the host, and drop or replace its NaNs");
    return found;
  }
  const std::string made = fmt::format("{} in {}", counted(trail.count, "NaN"), type_of_nan(process, trail));
  const std::string_view inputs =
      (trail.flags & NanTrail::kInDoubt) == 0 ? "Its inputs were finite" : "No NaN was seen in its inputs";
  if (has_overflow) {
    found.because("{}. From its infinity {} made {}", inputs, work_name(process, trail.origin), made).stack =
        work_stack(process, trail.origin);
  } else {
    found.because("{}, and it made {}.", inputs, made);
  }
  if (may_be_overrun)
    found.because("A read just outside one of its buffers would do that too, as --check puts NaN there.");
  found.fix(Audience::author, "{}", advice_on_nan(process, trail));
  return found;
}

bool ended_on_nan(const Process& process, Time tested) {
  const RaisedChain* raised = ending_of(process).raised;
  // A test or a notebook's cell can end on it while the process goes on.
  const auto ended_task = [&](const RaisedChain& chain) {
    return chain[0].scope == Raised::Scope::task && chain[0].time > tested && speaks_of(chain, Topic::nan);
  };
  return (raised != nullptr && speaks_of(*raised, Topic::nan)) ||
         std::ranges::any_of(process.peer().endings.raised, ended_task);
}

}  // namespace

std::optional<Diagnosis> explain_nan(const CheckView& view, std::string_view outcome) {
  const auto& [process, check] = view;
  const NanTrail& trail = check.trail;
  const bool is_certain = (trail.flags & NanTrail::kControlled) != 0;
  const bool is_unwritten =
      (trail.source == NanTrail::kUnwrittenOutput &&
       (is_certain || !is_operations_own(process, trail, trail.buffer))) ||
      (trail.source == NanTrail::kUnwrittenInput && !is_operations_own(process, trail, trail.input));
  const bool is_integer = (trail.flags & NanTrail::kInteger) != 0;
  if (is_integer ? !is_unwritten : trail.source != NanTrail::kUploaded && works_on_integers(process, trail.origin))
    return std::nullopt;
  if (!is_unwritten && is_scalers_overflow(process, trail)) return std::nullopt;
  const bool is_at_edge = (trail.flags & (NanTrail::kOnlyAtEnd | NanTrail::kOnlyAtStart)) != 0 &&
                          is_programs_kernel(process, trail.origin) && checks_of(process).was_on(Check::bounds);
  Diagnosis found = is_unwritten ? read_unwritten(view)
                    : is_at_edge ? read_beside_buffer(view)
                                 : began_in_arithmetic(view, outcome);
  // Once one NaN has got into a model or a simulation, the later ones say nothing new.
  found.subject = found.cause == kNanOrigin ? "NaN" : place_label(found.stack);
  add_path(found, view);
  return found;
}

std::optional<Diagnosis> nan_reached_host(const CheckView& view) {
  const auto& [process, check] = view;
  const std::string place = work_place(process, check.work);
  const std::string at = place.empty() ? "" : " at " + place;
  if (check.kind == FailedCheck::kNanRead) return explain_nan(view, fmt::format("the result read{} holds NaN", at));
  if (check.kind != FailedCheck::kNanTested || !ended_on_nan(process, check.work.time)) return std::nullopt;
  std::optional<Diagnosis> found = explain_nan(view, fmt::format("the program found a NaN{}", at));
  if (found) found->harm = Harm::ended_program;
  return found;
}

}  // namespace cudatrace
