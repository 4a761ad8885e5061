#include "analyzer/judge/mentions.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <span>
#include <string>
#include <vector>

#include "analyzer/causes/phrases.h"
#include "analyzer/model/host/load_failures.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

// libnvrtc.so is not named by a line about libnvrtc.so.12.
bool names_file(std::string_view line, std::string_view name) {
  const size_t at = line.find(name);
  if (name.empty() || at == std::string_view::npos) return false;
  const std::string_view rest = line.substr(at + name.size());
  return rest.size() < 2 || rest[0] != '.' || rest[1] < '0' || rest[1] > '9';
}

constexpr std::string_view kGpuWords[] = {"cuda",     "gpu",    "nvidia", "nvrtc",  "nvcc",  "ptx",
                                          "cubin",    "nccl",   "cudnn",  "cublas", "cufft", "cusolver",
                                          "cusparse", "curand", "device", "driver"};
constexpr std::string_view kBuildWords[] = {"compil", "build", "ninja", "process"};
constexpr std::string_view kMemoryWords[] = {"memory", "alloc", "exhausted"};
constexpr std::string_view kWordsBeforeACode[] = {"error",  "err",      "status", "code",
                                                  "result", "returned", "failed", "with"};

bool is_word_character(char c) { return std::isalnum(static_cast<unsigned char>(c)) != 0 || c == '_'; }

// In lower case. A path is left out, since a folder may well be named after CUDA.
std::vector<std::string> words_in(std::string_view line) {
  std::vector<std::string> words;
  for (const std::string_view part : split(line, ' ')) {
    if (contains(part, "/")) continue;
    for (size_t i = 0; i < part.size(); ++i) {
      if (!is_word_character(part[i])) continue;
      if (i == 0 || !is_word_character(part[i - 1])) words.emplace_back();
      words.back() += static_cast<char>(std::tolower(static_cast<unsigned char>(part[i])));
    }
  }
  return words;
}

bool holds_any(const std::vector<std::string>& words, std::span<const std::string_view> parts) {
  return std::ranges::any_of(words, [&](const std::string& word) {
    return std::ranges::any_of(parts, [&](std::string_view part) { return contains(word, part); });
  });
}

bool holds_phrase(const std::vector<std::string>& words, std::string_view phrase) {
  const std::vector<std::string> wanted = words_in(phrase);
  return !wanted.empty() && !std::ranges::search(words, wanted).empty();
}

bool gives_code(const std::vector<std::string>& words, int code) {
  return std::ranges::adjacent_find(words, [number = std::to_string(code)](const auto& before, const auto& word) {
           return word == number && std::ranges::count(kWordsBeforeACode, before) != 0;
         }) != words.end();
}

// Frameworks write a size in bytes, or in a binary unit with two decimals.
bool gives_size(std::string_view line, uint64_t bytes) {
  constexpr std::pair<std::string_view, int> kUnits[] = {
      {"byte", 0}, {"KiB", 10}, {"MiB", 20}, {"GiB", 30}, {"TiB", 40}};
  constexpr double kRounding = 0.005;
  std::string text(line);
  std::erase(text, ',');
  for (size_t at = text.find_first_of("0123456789"); at != std::string::npos;) {
    char* end = nullptr;
    const double number = std::strtod(&text[at], &end);
    for (const auto& [unit, shift] : kUnits) {
      const double error = std::abs(std::ldexp(static_cast<double>(bytes), -shift) - number);
      if (number >= 1 && trimmed(end).starts_with(unit) && error <= kRounding) return true;
    }
    at = text.find_first_of("0123456789", end - text.data());
  }
  return false;
}

}  // namespace

bool names_request(std::string_view line, const Failure& failure) {
  const std::vector<std::string> words = words_in(line);
  // XLA's status for a device with no memory left comes with no word about the GPU.
  const bool is_about_gpu = holds_any(words, kGpuWords) || holds_phrase(words, "RESOURCE_EXHAUSTED");
  return is_about_gpu && holds_any(words, kMemoryWords) && gives_size(line, failure.innermost()[Role::size]);
}

bool names_failure(std::string_view line, const Failure& failure) {
  // Some programs quote only the library's name.
  if (const auto* load = failure.as<LoadFailure>())
    return contains(line, load->message) || names_file(line, base_name(load->requested));
  const std::vector<std::string> words = words_in(line);
  if (holds_phrase(words, failure.name())) return true;
  for (const Call* call : {failure.call, failure.driver, failure.library}) {
    if (call == nullptr) continue;
    if (holds_phrase(words, call->name()) || holds_phrase(words, call->info->symbol)) return true;
    const ErrorCode* code = error_code_of(call == failure.call ? failure.result : call->returned());
    if (code == nullptr) continue;
    if (holds_phrase(words, code->name) || holds_phrase(words, code->runtime_name)) return true;
    // "Invalid argument" and "out of memory" are the operating system's words too.
    if (holds_phrase(words, code->message) && holds_any(words, kGpuWords)) return true;
  }
  return false;
}

bool hints_at_failure(std::string_view line, const Failure& failure, Stake stake) {
  const std::vector<std::string> words = words_in(line);
  if (gives_code(words, failure.result.code)) return true;
  if (failure.library != nullptr && gives_code(words, failure.library->result)) return true;
  return stake == Stake::memory ? holds_any(words, kMemoryWords) : holds_any(words, kGpuWords);
}

bool speaks_of_building(std::string_view line) { return holds_any(words_in(line), kBuildWords); }

bool speaks_of_gpu(std::string_view line) { return holds_any(words_in(line), kGpuWords); }

}  // namespace cudatrace
