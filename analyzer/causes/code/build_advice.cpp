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

struct BuildSetting {
  std::string_view project;
  std::string_view marks;    // any part of the owner's path or of the kernel's name, separated by spaces
  std::string_view setting;  // {0} is the GPU as 90, {1} as 9.0, and {2} as HOPPER90
  int first_sm = 0;          // of the GPUs that the row is for
};

// The first row that matches wins.
constexpr BuildSetting kBuildSettings[] = {
    {"qiskit-aer", "/qiskit_aer /qiskit/providers/aer/",
     "AER_CUDA_ARCH={1}, and a CMake that takes a capability of two digits, which 3.25 does not", 100},
    {"qiskit-aer", "/qiskit_aer /qiskit/providers/aer/", "AER_CUDA_ARCH={1}"},
    {"GROMACS", "/libgromacs /bin/gmx",
     "cmake -DCMAKE_CUDA_ARCHITECTURES={0}, or before its 2026 release -DGMX_CUDA_TARGET_SM={0}"},
    {"Kokkos, and the program that uses it,", "/libkokkos Kokkos::", "cmake -DKokkos_ARCH_{2}=ON"},
    {"LAMMPS", "/liblammps /bin/lmp /build/lmp /lmp_",
     "cmake -DKokkos_ARCH_{2}=ON for its KOKKOS package. Its GPU package takes -DGPU_ARCH=sm_{0} before CUDA 12, and "
     "from then on builds for every GPU that the toolkit knows"},
    {"OpenCV", "/libopencv_ /cv2/", "cmake -DCUDA_ARCH_BIN={1}"},
    {"CuPy", "-packages/cupy", "CUPY_NVCC_GENERATE_CODE=arch=compute_{0},code=sm_{0}"},
    {"NCCL", "/libnccl", "make NVCC_GENCODE=-gencode=arch=compute_{0},code=sm_{0}"},
    {"TensorFlow", "/libtensorflow -packages/tensorflow/", "HERMETIC_CUDA_COMPUTE_CAPABILITIES=sm_{0}"},
    {"ggml", "/libggml", "cmake -DCMAKE_CUDA_ARCHITECTURES={0}"},
    {"PyTorch", "/libtorch_cuda", "TORCH_CUDA_ARCH_LIST={1}"},
    {"this PyTorch extension", "/torch_extensions/ -packages/torch", "TORCH_CUDA_ARCH_LIST={1}"},
};

std::string_view path_of_code(const FailedCode& code) {
  return code.owner != nullptr ? binary_path(*code.owner) : code.image.record->path;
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

std::string package_of(const FailedCode& code) {
  if (code.owner != nullptr) {
    if (const auto package = pip_package_of(*code.process, *code.owner)) {
      return std::string(*package);
    }
  }
  constexpr std::string_view kInstalled = "-packages/";
  const std::string_view path = path_of_code(code);
  const size_t at = path.rfind(kInstalled);
  if (at == std::string_view::npos) return "";
  const std::string_view inside = path.substr(at + kInstalled.size());
  return std::string(inside.substr(0, inside.find_first_of("/.")));
}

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
  const auto is_present = [&](std::string_view mark) { return contains(path, mark) || contains(kernel, mark); };
  for (const BuildSetting& row : kBuildSettings) {
    if (sm < row.first_sm || std::ranges::none_of(split(row.marks, ' '), is_present)) continue;
    return fmt::format("build {} with {}", row.project,
                       fmt::format(fmt::runtime(row.setting), sm, capability(sm), kokkos_name(sm)));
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
