#include "analyzer/judge/mentions.h"

#include <algorithm>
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

constexpr std::string_view kWordsBeforeACode[] = {"error",  "err",      "status", "code",
                                                  "result", "returned", "failed", "with"};

bool holds_phrase(const std::vector<std::string>& words, std::string_view phrase) {
  const std::vector<std::string> wanted = words_in(phrase);
  return !wanted.empty() && !std::ranges::search(words, wanted).empty();
}

bool gives_code(const std::vector<std::string>& words, int code) {
  return std::ranges::adjacent_find(words, [number = std::to_string(code)](const auto& before, const auto& word) {
           return word == number && std::ranges::count(kWordsBeforeACode, before) != 0;
         }) != words.end();
}

}  // namespace

bool names_request(std::string_view line, const Failure& failure) {
  const Topics topics = topics_of(line);
  const auto is_request = [&](WrittenSize size) { return size.is_rounded_from(failure.innermost()[Role::size]); };
  // XLA's status for a device with no memory left comes with no word about the GPU.
  const bool is_about_gpu = topics.has(Topic::gpu) || contains(line, "RESOURCE_EXHAUSTED");
  return is_about_gpu && topics.has(Topic::memory) && std::ranges::any_of(sizes_in(line), is_request);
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
    if (holds_phrase(words, code->message) && topics_of(line).has(Topic::gpu)) return true;
  }
  return false;
}

bool hints_at_failure(std::string_view line, const Failure& failure, Stake stake) {
  const std::vector<std::string> words = words_in(line);
  if (gives_code(words, failure.result.code)) return true;
  if (failure.library != nullptr && gives_code(words, failure.library->result)) return true;
  return topics_of(line).has(stake == Stake::memory ? Topic::memory : Topic::gpu);
}

}  // namespace cudatrace
