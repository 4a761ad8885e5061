// Not a compiler: it finds the declarations, and knows a few mistakes and ptxas's words for them.
#include <algorithm>
#include <cctype>
#include <cstdlib>

#include "tests/fake/driver/image.h"

namespace cudatrace::fake {
namespace {

using Words = std::vector<std::string>;

// As major * 10 + minor.
int newest_ptx_version() {
  const int major = setup().version / 1000;
  const int minor = setup().version % 1000 / 10;
  if (major <= 4) return major == 4 && minor >= 1 ? 30 : 22;
  return (major - 4) * 10 + (major == 12 && minor >= 6 ? minor - 1 : minor);
}

std::string dotted(int version) { return std::to_string(version / 10) + "." + std::to_string(version % 10); }

Words words_of(std::string line) {
  line.resize(std::min(line.find("//"), line.size()));
  std::ranges::replace_if(
      line, [](char c) { return std::isspace(c) != 0 || std::strchr("(),;{}=", c) != nullptr; }, ' ');
  Words words = split_list(line, ' ');
  std::erase(words, "");
  return words;
}

struct Declaration {
  std::string name;
  size_t alignment = 1;
  size_t size = 0;
};

// Reads ".align 8 .b8 name[16]" or ".u64 name", from `word` on.
Declaration read_declaration(Words::const_iterator word, Words::const_iterator end) {
  Declaration declared;
  for (; word != end && word->starts_with('.'); ++word) {
    if (*word == ".align" && word + 1 != end) {
      const size_t alignment = std::stoul(*++word);
      if (declared.size == 0) declared.alignment = alignment;
    } else if (word->size() > 2 && std::isdigit((*word)[2]) != 0) {
      declared.size = std::stoul(word->substr(2)) / 8;
      declared.alignment = std::max(declared.alignment, declared.size);
    }
  }
  if (word == end) return declared;
  const size_t bracket = word->find('[');
  declared.name = word->substr(0, bracket);
  if (bracket != std::string::npos) declared.size *= std::strtoull(word->c_str() + bracket + 1, nullptr, 10);
  return declared;
}

class PtxReader {
 public:
  explicit PtxReader(int sm) : sm_(sm) {}

  void read_line(const std::string& line) {
    ++line_number_;
    const Words words = words_of(line);
    if (words.empty() || stopped_) return;
    if (words[0].starts_with('.')) {
      for (auto word = words.begin(); word + 1 < words.end(); ++word) read_directive(word, words.end());
    } else if (line.find(';') != std::string::npos) {
      check_instruction(words);
    }
    if (line.find('{') != std::string::npos) in_parameters_ = false;
  }

  Loaded finish() {
    if (version_ == 0) return {.result = CUDA_ERROR_INVALID_IMAGE};
    if (has_line_error_) loaded_.log += "ptxas fatal   : Ptx assembly aborted due to errors";
    if (!loaded_.log.empty() && loaded_.result == CUDA_SUCCESS) {
      loaded_.result = static_cast<CUresult>(setup().driver.number("ptx_error", CUDA_ERROR_INVALID_PTX));
    }
    return loaded_;
  }

 private:
  void report(const std::string& severity, const std::string& message) {
    loaded_.log += "ptxas application ptx input, line " + std::to_string(line_number_) + "; " + severity + "   : " +
                   message + "\n";
    has_line_error_ = true;
    stopped_ = severity == "fatal";
  }

  void read_version(const std::string& text) {
    version_ = std::atoi(text.c_str()) * 10 + (text.back() - '0');
    if (version_ <= newest_ptx_version()) return;
    report("fatal", "Unsupported .version " + text + "; current version is '" + dotted(newest_ptx_version()) + "'");
    if (setup().version >= 11010) loaded_.result = CUDA_ERROR_UNSUPPORTED_PTX_VERSION;
  }

  void read_target(const std::string& text) {
    target_name_ = text;
    target_ = {std::atoi(text.c_str() + text.find('_') + 1), std::isalpha(text.back()) != 0 ? text.back() : '\0'};
    if (ptx_compiles_for(target_, sm_)) return;
    loaded_.log += "ptxas fatal   : SM version specified by .target is higher than default SM version assumed";
    stopped_ = true;
  }

  void read_function(Words::const_iterator word, Words::const_iterator end, bool is_external) {
    if (*word == ".param") word += 3;  // the return value
    if (word < end) (is_external ? loaded_.external_functions : loaded_.functions).insert(*word);
  }

  void add_parameter(const Declaration& declared) {
    auto& parameters = loaded_.kernels.back().parameters;
    const size_t end = parameters.empty() ? 0 : parameters.back().offset + parameters.back().size;
    parameters.push_back({(end + declared.alignment - 1) / declared.alignment * declared.alignment, declared.size});
  }

  void read_directive(Words::const_iterator word, Words::const_iterator end) {
    const std::string& directive = *word++;
    if (directive == ".version") read_version(*word);
    if (directive == ".target") read_target(*word);
    if (directive == ".address_size" && version_ < 23) {
      report("error", "Feature '.address_size directive' requires PTX ISA .version 2.3 or later");
    }
    if (directive == ".func") read_function(word, end, after_extern_);
    after_extern_ = directive == ".extern";
    if (directive == ".global" && !in_parameters_) {
      const Declaration declared = read_declaration(word, end);
      loaded_.variable_sizes[declared.name] = declared.size;
    }
    if (directive == ".entry") {
      loaded_.kernels.push_back({.name = *word});
      in_parameters_ = true;
    }
    if (loaded_.kernels.empty()) return;
    KernelCode& kernel = loaded_.kernels.back();
    if (directive == ".param" && in_parameters_) add_parameter(read_declaration(word, end));
    if (directive == ".shared") kernel.static_shared_bytes += static_cast<int>(read_declaration(word, end).size);
    if (directive == ".local") kernel.stack_bytes += static_cast<int>(read_declaration(word, end).size);
    if (directive == ".maxntid") {
      for (kernel.max_threads = 1; word != end; ++word) kernel.max_threads *= std::max(std::atoi(word->c_str()), 1);
    }
  }

  void check_instruction(const Words& words) {
    const std::string& opcode = words[0];
    const std::string family = opcode.substr(0, opcode.find('.'));
    if (family == "bogus") report("error", "Not a name of any known instruction: '" + family + "'");
    if (family == "redux" && target_.sm < 80) report("error", "Feature 'redux' requires .target sm_80 or higher");
    if (opcode == "cp.async.commit_group" && target_.sm < 80) {
      report("error", "Feature '" + opcode + "' requires .target sm_80 or higher");
    }
    if (opcode.starts_with("wgmma.fence") && target_name_ != "sm_90a") {
      report("error", "Instruction 'wgmma.fence' not supported on .target '" + target_name_ + "'");
    }
    if (family == "mov" || family == "cvt") return;
    for (const std::string& operand : words) {
      const std::string base = operand.substr(0, operand.find('.'));
      if (base == "%tid" || base == "%ntid" || base == "%ctaid" || base == "%nctaid") {
        report("error",
               "Special register argument not allowed for instruction '" + opcode.substr(0, opcode.rfind('.')) + "'");
      }
    }
  }

  int sm_;
  int line_number_ = 0;
  int version_ = 0;
  Target target_;
  std::string target_name_;
  bool in_parameters_ = false;
  bool after_extern_ = false;
  bool has_line_error_ = false;
  bool stopped_ = false;
  Loaded loaded_;
};

}  // namespace

Loaded load_ptx(std::string_view text, int sm) {
  PtxReader reader(sm);
  for (const std::string& line : split_list(text, '\n')) reader.read_line(line);
  Loaded loaded = reader.finish();
  if (loaded.result == CUDA_ERROR_INVALID_IMAGE) return loaded;
  if (variable("CUDA_DISABLE_PTX_JIT") == "1") return {.result = CUDA_ERROR_JIT_COMPILATION_DISABLED};
  if (setup().driver.has("no_jit_library")) return {.result = CUDA_ERROR_JIT_COMPILER_NOT_FOUND};
  return loaded;
}

}  // namespace cudatrace::fake
