#include "analyzer/causes/code/build_advice.h"

#include <algorithm>
#include <cctype>
#include <set>

#include "analyzer/image/releases.h"
#include "analyzer/model/host/libraries.h"
#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

std::string_view path_of_code(const FailedCode& code) {
  return code.owner != nullptr ? binary_path(*code.owner) : code.image.record->path;
}

// "qiskit_aer_gpu 0.15.1", where pip installed the code. Empty otherwise.
std::string package_of(const FailedCode& code) {
  const auto package = code.owner != nullptr ? pip_package_of(*code.process, *code.owner) : std::nullopt;
  if (package) return std::string(*package);
  constexpr std::string_view kInstalled = "-packages/";
  const std::string_view path = path_of_code(code);
  const size_t at = path.rfind(kInstalled);
  if (at == std::string_view::npos) return "";
  const std::string_view inside = path.substr(at + kInstalled.size());
  return std::string(inside.substr(0, inside.find_first_of("/.")));
}

// Kokkos names a GPU by its family and its number.
std::string kokkos_name(int sm) {
  const Architecture* gpu = architecture(sm);
  std::string name(gpu != nullptr ? gpu->family : "<family>");
  std::ranges::transform(name, name.begin(), [](unsigned char c) { return static_cast<char>(std::toupper(c)); });
  return name + std::to_string(sm);
}

bool may_extend_pytorch(const FailedCode& code) {
  return code.owner != nullptr && code.owner->is_main == 0 && loaded_library(*code.process, "libtorch") != nullptr;
}

// This GPU joins the architectures that the build has. A toolkit old enough for it may not know the newer ones.
std::string cmake_architectures(const FailedCode& code) {
  const Architecture* gpu = architecture(code.platform.sm);
  const Version first = gpu != nullptr ? gpu->first_toolkit : Version();
  std::set<Arch> kept = {{code.platform.sm}};
  for (const FatbinEntry& entry : code.image.entries) {
    const Architecture* built = architecture(entry.code.arch.sm);
    if (built == nullptr || gpu == nullptr) continue;
    const bool was_dropped = built->last_toolkit.known() && built->last_toolkit < first;
    const bool came_later = gpu->last_toolkit.known() && built->first_toolkit > gpu->last_toolkit;
    if (!was_dropped && !came_later) kept.insert(entry.code.arch);
  }
  std::vector<std::string> numbers;
  numbers.reserve(kept.size());
  for (const Arch arch : kept) numbers.push_back(sm_name(arch).substr(std::string_view("sm_").size()));
  return shell_quote(joined(numbers, ";"));
}

std::string toolkit_clause(const FailedCode& code) {
  const Architecture* gpu = architecture(code.platform.sm);
  if (gpu == nullptr) return "";
  const Version used = code.image.toolkit();
  if (gpu->last_toolkit.known() && (!used.known() || used > gpu->last_toolkit)) {
    return fmt::format("use CUDA {} or older, and ", to_string(gpu->last_toolkit));
  }
  return used.known() && used < gpu->first_toolkit
             ? fmt::format("use CUDA {} or newer, and ", to_string(gpu->first_toolkit))
             : "";
}

}  // namespace

std::string replacement_for(const FailedCode& code) {
  if (const std::string package = package_of(code); !package.empty()) {
    return "a build of " + package.substr(0, package.find(' '));
  }
  const std::string_view library = nvidia_library_name(path_of_code(code));
  return library.empty() ? "a build" : fmt::format("a release of {}", library);
}

void show_package(Diagnosis& found, const FailedCode& code) {
  const std::string package = package_of(code);
  if (package.empty()) return;
  found.because("It comes from the Python package {}.", package);
  found.fact("package", package);
}

std::string how_project_builds(std::string_view path, std::string_view kernel, int sm) {
  const std::string_view caveat =
      sm < 100 ? "" : ", and a CMake that takes a capability of two digits, which 3.25 does not";
  for (const Framework& framework : known_frameworks()) {
    const auto& [marks, setting] = framework.rebuild;
    if (!contains_any(path, marks) && !contains_any(kernel, marks)) continue;
    return "build " + fmt::format(fmt::runtime(setting), sm, capability(sm), kokkos_name(sm), caveat);
  }
  return "";
}

void advise_rebuild(Diagnosis& found, const FailedCode& code, std::string_view lead) {
  const int sm = code.platform.sm;
  const std::string start = std::string(lead) + toolkit_clause(code);
  const std::string_view path = path_of_code(code);
  if (const std::string known = how_project_builds(path, code.kernel, sm); !known.empty()) {
    found.fix(Audience::author, "{}{}", start, known);
  } else if (!nvidia_library_name(path).empty()) {
    return;
  } else if (code.image.format == ImageFormat::ptx) {
    found.fix(Audience::author, "{}generate the PTX for {} (nvcc or NVRTC: -arch={})", start, sm_name({sm}),
              compute_name({sm}));
  } else if (code.image.format == ImageFormat::cubin) {
    found.fix(Audience::author, "{}compile it with -arch={}, or load PTX or a fatbin", start, sm_name({sm}));
  } else {
    found.fix(Audience::author, "{0}add -gencode arch=compute_{1},code=sm_{1} (CMake: -DCMAKE_CUDA_ARCHITECTURES={2})",
              start, sm, cmake_architectures(code));
    if (may_extend_pytorch(code)) {
      found.fix(Audience::author, "for a PyTorch extension, set TORCH_CUDA_ARCH_LIST={}", capability(sm));
    }
  }
}

}  // namespace cudatrace
