#include "analyzer/bundle/arguments.h"

#include <algorithm>

#include "analyzer/bundle/secrets.h"
#include "analyzer/support/characters.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr size_t kLongestKnownValue = 24;
constexpr size_t kLongestOptionName = 64;
constexpr size_t kShortestRandomRun = 16;

// What launchers and training scripts call their sizes and modes, with hyphens for underscores.
constexpr std::string_view kKnownOptions[] = {"nproc-per-node",
                                              "nnodes",
                                              "node-rank",
                                              "local-rank",
                                              "rank",
                                              "world-size",
                                              "ntasks",
                                              "ntasks-per-node",
                                              "nodes",
                                              "num-processes",
                                              "gpu",
                                              "gpus",
                                              "num-gpus",
                                              "device",
                                              "devices",
                                              "backend",
                                              "dtype",
                                              "precision",
                                              "batch",
                                              "batch-size",
                                              "epochs",
                                              "steps",
                                              "max-steps",
                                              "iterations",
                                              "lr",
                                              "learning-rate",
                                              "workers",
                                              "num-workers",
                                              "threads",
                                              "seq-len",
                                              "max-tokens",
                                              "max-model-len",
                                              "tensor-parallel-size",
                                              "gpu-memory-utilization"};
// Each program gives such an option a meaning of its own, so only a small count stays after it.
constexpr std::string_view kCountOptions[] = {"-n", "-np", "-N"};
constexpr size_t kLongestCount = 3;

constexpr std::string_view kFileEndings[] = {
    "a",    "bin", "c",   "cc", "cfg", "ckpt", "cpp",  "csv",  "cu",  "cubin", "cuh",         "cxx",  "fatbin",
    "gguf", "h",   "hpp", "ii", "ini", "jl",   "json", "log",  "npy", "ipynb", "o",           "onnx", "out",
    "pt",   "pth", "ptx", "py", "sh",  "so",   "txt",  "toml", "xml", "yml",   "safetensors", "yaml", "jsonl"};

template <class Predicate>
std::vector<std::string_view> runs_of(std::string_view text, Predicate belongs) {
  std::vector<std::string_view> runs;
  while (!text.empty()) {
    const std::string_view run = leading(text, belongs);
    if (!run.empty()) runs.push_back(run);
    text.remove_prefix(std::max<size_t>(run.size(), 1));
  }
  return runs;
}

// Base64 may hold slashes, and even start with one.
bool looks_random(std::string_view run) {
  return run.size() >= kShortestRandomRun &&
         std::ranges::count_if(run, [](char c) { return is_capital(c) || is_digit(c); }) > 3;
}

bool is_name(std::string_view text) {
  const auto belongs = [](char c) { return is_word_character(c) || c == '-' || c == '.' || c == '+'; };
  return !text.empty() && text.size() <= kLongestOptionName && std::ranges::all_of(text, belongs) &&
         std::ranges::none_of(runs_of(text, is_alphanumeric), looks_random);
}

bool is_path_character(char c) { return is_file_name_character(c) || c == '/' || c == '~'; }

bool is_harmless_path(std::string_view text) {
  if (!std::ranges::all_of(text, is_path_character) || contains(text, "//")) return false;
  const bool is_anchored = (text.starts_with('/') || text.starts_with('.') || text.starts_with('~')) &&
                           text.find('/', 1) != std::string_view::npos;
  const bool names_file = contains(text, ".") && is_one_of(kFileEndings, text.substr(text.rfind('.') + 1));
  return (is_anchored || names_file) && std::ranges::none_of(runs_of(text, is_alphanumeric), looks_random);
}

bool is_python(std::string_view word) {
  const std::string_view name = base_name(word);
  return name.starts_with("python") && name.find_first_not_of("0123456789.t", 6) == std::string_view::npos;
}

bool is_harmless_value(std::string_view option, std::string_view value) {
  if (names_secret(option)) return false;
  if (is_harmless_path(value)) return true;
  if (is_one_of(kCountOptions, option)) return value.size() <= kLongestCount && std::ranges::all_of(value, is_digit);
  // "--batch_size" and "trainer.batch_size" are both "batch-size".
  std::string name = lower_case(option.substr(option.starts_with("--") ? 2 : 0));
  name.erase(0, name.rfind('.') + 1);
  std::ranges::replace(name, '_', '-');
  return is_one_of(kKnownOptions, name) && value.size() <= kLongestKnownValue && std::ranges::all_of(value, [](char c) {
           return is_word_character(c) || contains(".,:-", {&c, 1});
         });
}

// `option` is the word before, where that may be an option that takes this one as its value.
size_t harmless_length(std::string_view option, std::string_view word) {
  if (word == "-" || word == "--" || (is_python(word) && is_name(word))) return word.size();
  const bool is_long_option = word.starts_with("--");
  if (!is_long_option && is_harmless_value(option, word)) return word.size();
  if (!is_long_option && names_secret(option)) return 0;
  if (word.starts_with('-') && !is_long_option) {
    if (is_one_of(kCountOptions, word) || (word.size() == 2 && is_letter(word[1]))) return word.size();
    // A value may be joined to the letter, as in -I/opt/include and -pletmein.
    if (!is_letter(word[1])) return 0;
    return is_harmless_path(word.substr(2)) ? word.size() : option.empty() ? 2 : 0;
  }
  const std::string_view name = word.substr(0, word.find('='));
  if (!is_name(name)) return 0;
  if (name == word) return is_long_option ? word.size() : 0;
  const std::string_view value = word.substr(name.size() + 1);
  if (is_harmless_value(name, value)) return word.size();
  // A password may hold a sign of equality, and base64 ends in some.
  const bool is_setting = is_long_option || (option.empty() && value.find_first_not_of('=') != std::string_view::npos);
  return is_setting ? name.size() + 1 : 0;
}

// A program that sets its title puts any text in place of its name.
size_t length_of_program(std::string_view word) {
  const size_t size = leading(word, is_path_character).size();
  return size + (word.substr(size).starts_with(' ') ? 1 : 0);
}

// Up to the value of the first macro, also in a list such as -Xcompiler=-Wall,-DA=1. nvcc defines some by itself.
size_t harmless_length_for_compiler(std::string_view previous, std::string_view word) {
  constexpr std::string_view kLongForm = "-define-macro";
  size_t macro = previous == "-D" || previous.ends_with(kLongForm) ? 0 : std::string_view::npos;
  for (size_t at = 0; at < word.size() && macro == std::string_view::npos; ++at) {
    const std::string_view rest = word.substr(at);
    const bool is_nvccs = rest.starts_with("-D__CUDA") || rest.starts_with("-D__NV");
    if (rest.starts_with("-D") && !is_nvccs && (at == 0 || !is_word_character(word[at - 1]))) macro = at;
    if (rest.starts_with(kLongForm)) macro = at + kLongForm.size() + 1;
  }
  const size_t sign = word.find('=', macro);
  return sign == std::string_view::npos ? word.size() : sign + 1;
}

}  // namespace

std::vector<std::string_view> doubtful_parts(const std::vector<std::string>& words, ArgumentsOf kind) {
  std::vector<std::string_view> parts;
  parts.reserve(words.size());
  std::string_view previous;
  bool in_pythons_options = false;  // only there does -m name a module
  for (const std::string_view word : words) {
    const bool may_be_value = previous.starts_with('-') && previous != "--" && !contains(previous, "=");
    size_t kept = 0;
    if (kind == ArgumentsOf::compiler) {
      kept = harmless_length_for_compiler(previous, word);
    } else if (kind == ArgumentsOf::command && parts.empty()) {
      kept = length_of_program(word);
    } else if (in_pythons_options && previous == "-m" && is_name(word)) {
      kept = word.size();
    } else {
      kept = harmless_length(may_be_value ? previous : "", word);
    }
    parts.push_back(word.substr(kept));
    in_pythons_options = is_python(word) || (in_pythons_options && word.starts_with('-'));
    previous = word;
  }
  return parts;
}

std::vector<std::string> harmless_arguments(const std::vector<std::string>& words, ArgumentsOf kind) {
  std::vector<std::string> kept = words;
  for (auto word = kept.begin(); const std::string_view part : doubtful_parts(words, kind)) {
    if (!part.empty()) word->replace(word->size() - part.size(), part.size(), kRedactedSecret);
    ++word;
  }
  return kept;
}

}  // namespace cudatrace
