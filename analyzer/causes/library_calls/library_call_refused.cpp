#include <algorithm>
#include <variant>

#include "analyzer/causes/catalogue.h"
#include "analyzer/causes/error_codes.h"
#include "analyzer/causes/phrases.h"
#include "analyzer/causes/rule.h"
#include "analyzer/model/failures/library_calls.h"
#include "analyzer/model/failures/library_constraints.h"
#include "analyzer/support/text.h"

namespace cudatrace {

// It is the most general answer to a library's failure, so the other families are asked first.
constexpr Family kLibraryCallFamily{880, "Calls to NVIDIA's libraries"};

const Cause kLibraryCallRefused = add_cause({
    .id = "library-call-refused",
    .family = kLibraryCallFamily,
    .title = "One of NVIDIA's libraries refused a call",
    .meaning = "cuBLAS, cuDNN, cuFFT, cuRAND, cuSOLVER, cuSPARSE or NCCL found fault with what it was asked, and no "
               "CUDA call beneath it failed.",
    .symptoms = "A status such as CUBLAS_STATUS_INVALID_VALUE or CUDNN_STATUS_NOT_SUPPORTED. A framework may add a "
                "hint that has nothing to do with it.",
    .evidence = "An argument that breaks one of the library's constraints, or the library's own message.",
    .remedy = "Correct the argument that the report names. Under a framework, it comes from the shapes or the types of "
              "the operation at the top of the stack.",
    .codes = {"CUBLAS_STATUS_INVALID_VALUE", "CUBLAS_STATUS_NOT_SUPPORTED", "CUDNN_STATUS_BAD_PARAM",
              "CUDNN_STATUS_NOT_SUPPORTED", "CUFFT_INVALID_VALUE", "CUFFT_INVALID_SIZE",
              "CURAND_STATUS_LENGTH_NOT_MULTIPLE", "CUSOLVER_STATUS_INVALID_VALUE", "CUSPARSE_STATUS_INVALID_VALUE",
              "CUSPARSE_STATUS_NOT_SUPPORTED", "ncclInvalidArgument", "ncclInvalidUsage", "ncclSystemError"},
});

namespace {

constexpr size_t kArgumentRowWidth = 100;
constexpr size_t kMessageLineLimit = 300;
constexpr size_t kMessageLinesShown = 8;
constexpr size_t kMessageInSummary = 130;

template <class... Args>
Diagnosis proven_refusal(fmt::format_string<Args...> format, Args&&... args) {
  return {kLibraryCallRefused, Confidence::proven, format, std::forward<Args>(args)...};
}

std::string argument_text(const Failure& failure, std::string_view name) {
  const std::vector<ArgumentText> arguments = arguments_in_words(failure);
  const auto found = std::ranges::find(arguments, name, &ArgumentText::name);
  return found != arguments.end() ? found->value : "";
}

// A routine may have twenty, and a report cuts a row that is too long.
void show_library_arguments(Diagnosis& found, const Failure& failure) {
  std::vector<std::vector<std::string>> rows;
  for (const auto& [name, value] : arguments_in_words(failure)) {
    const std::string text = fmt::format("{}={}", name, value);
    if (rows.empty() || rows.back()[0].size() + text.size() > kArgumentRowWidth) {
      rows.push_back({text});
    } else {
      rows.back()[0] += "  " + text;
    }
  }
  if (!rows.empty()) found.because("Its arguments:").rows = std::move(rows);
}

Diagnosis word_constraint(const Failure& failure, const OutOfRange& range) {
  const std::string_view bound = range.value > range.limit ? "at most" : "at least";
  Diagnosis found = proven_refusal("{} was given {} = {}, and takes {} {}", failure.name(), range.argument, range.value,
                                   bound, range.limit);
  found.fact("argument", range.argument);
  if (range.value > range.limit) {
    found.fix(Audience::anyone, "split the input so that {} is at most {}", range.argument, range.limit);
  } else if (range.value < 0) {
    found.fix(Audience::author, "find where {} became negative; a product of ints may have overflowed", range.argument);
  } else {
    found.fix(Audience::author, "pass at least {} as {}, or skip the call for an empty input", range.limit,
              range.argument);
  }
  return found;
}

Diagnosis word_constraint(const Failure& failure, const ShortLeadingDimension& matrix) {
  Diagnosis found = proven_refusal("{} was given {} = {}, and needs at least {} = {}", failure.name(), matrix.argument,
                                   matrix.value, matrix.extent, matrix.least);
  found.fact("argument", matrix.argument);
  const bool is_column_major = failure.result.api != Api::cusparse;
  if (is_column_major) {
    found.because(
        "{} stores a matrix column by column, so {} is the distance from one column to the next, and "
        "cannot be less than the rows.",
        library_name(failure), matrix.argument);
  }
  if (!matrix.decider.empty()) {
    found.because("With {} = {}, that size is {}.", matrix.decider, argument_text(failure, matrix.decider),
                  matrix.extent);
  }
  found.fix(Audience::author, "pass at least {} as {}", matrix.least, matrix.argument);
  if (is_column_major) {
    found.fix(Audience::author, "if the matrix is stored row by row, as in C, describe it as its own transpose");
  }
  return found;
}

Diagnosis word_constraint(const Failure& failure, const NotAMultiple& multiple) {
  const std::string value = argument_text(failure, multiple.argument);
  Diagnosis found = multiple.is_address
                        ? proven_refusal("{} was given an address for {} that is not aligned to {} bytes",
                                         failure.name(), multiple.argument, multiple.unit)
                        : proven_refusal("{} was given {} = {}, and needs a multiple of {}", failure.name(),
                                         multiple.argument, value, multiple.unit);
  found.fact("argument", multiple.argument);
  found.fix(Audience::author, "round {} up to a multiple of {}, and allocate enough for that",
            multiple.is_address ? "the offset into the allocation" : multiple.argument, multiple.unit);
  return found;
}

Diagnosis word_constraint(const Failure& failure, const TooManyElements& tensor) {
  Diagnosis found = proven_refusal("{} was given a tensor of {} elements, and takes fewer than 2^31", failure.name(),
                                   tensor.elements);
  found.fix(Audience::anyone, "use a smaller batch or a smaller input");
  return found;
}

std::vector<std::string_view> lines_of_message(const LibraryMessage& message) {
  std::vector<std::string_view> lines;
  for (const std::string_view line : split(message.text, '\n')) {
    if (!trimmed(line).empty() && lines.size() < kMessageLinesShown) lines.push_back(trimmed(line));
  }
  return lines;
}

// Where the result does not blame the request, the message may tell only of a consequence.
Diagnosis word_message(const Failure& failure, std::string_view first_line) {
  const bool blames_request = result::is_bad_request(failure.result);
  Diagnosis found(kLibraryCallRefused, blames_request ? Confidence::proven : Confidence::likely, "{} {}: {}",
                  failure.name(), blames_request ? "was refused" : "failed", shortened(first_line, kMessageInSummary));
  if (blames_request) found.fix(Audience::author, "correct what {}'s message names", library_name(failure));
  return found;
}

void suggest_library_log(Diagnosis& found, const Failure& failure) {
  constexpr std::pair<Api, std::string_view> kLogSettings[] = {
      {Api::cublas, "CUBLASLT_LOG_LEVEL=1"},
      {Api::cublaslt, "CUBLASLT_LOG_LEVEL=1"},
      {Api::cudnn, "CUDNN_LOGLEVEL_DBG=2 CUDNN_LOGDEST_DBG=stderr"},
      {Api::cusolver, "CUSOLVERDN_LOG_LEVEL=1"},
      {Api::cusparse, "CUSPARSE_LOG_LEVEL=1"},
      {Api::nccl, "NCCL_DEBUG=WARN"}};
  for (const auto& [api, setting] : kLogSettings) {
    if (api != failure.result.api) continue;
    found.fix(Audience::anyone, "run it again with {}'s own log, which may say more", library_name(failure)).command =
        fmt::format("{} {}", setting, command_line(*failure.process));
  }
}

}  // namespace

std::optional<Diagnosis> library_call_refused(const Failure& failure) {
  if (!failure.call->is_library()) return std::nullopt;
  const std::optional<BrokenConstraint> broken = broken_constraint(*failure.call);
  const LibraryMessage message = library_message(failure).value_or(LibraryMessage{});
  const std::vector<std::string_view> lines = lines_of_message(message);
  if (!broken && lines.empty() && !result::is_bad_request(failure.result)) return std::nullopt;

  const auto word = [&](const auto& constraint) { return word_constraint(failure, constraint); };
  Diagnosis found = broken           ? std::visit(word, *broken)
                    : !lines.empty() ? word_message(failure, lines.front())
                                     : Diagnosis(kLibraryCallRefused, Confidence::likely,
                                                 "{} refused the arguments of {}, and gave no reason",
                                                 library_name(failure), failure.name());
  found.fact("library", library_name(failure));
  if (const ErrorCode* code = error_code_of(failure.result); code != nullptr && !broken) {
    found.because("{}", code->meaning);
  }
  if (!lines.empty()) {
    auto& rows = message.may_be_stale ? found.because("{}'s latest warning:", library_name(failure)).rows
                                      : found.because("{} says:", library_name(failure)).rows;
    for (const std::string_view line : lines) rows.push_back({shortened(line, kMessageLineLimit)});
  }
  show_library_arguments(found, failure);
  if (found.confidence != Confidence::proven) suggest_library_log(found, failure);
  return found;
}

}  // namespace cudatrace
