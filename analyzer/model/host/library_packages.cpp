#include "analyzer/model/host/library_packages.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <set>

#include "analyzer/support/text.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

constexpr int kFirstPackagedRelease = 11;
constexpr int kFirstWithoutSuffix = 13;

struct LibraryPackage {
  std::string_view prefix;  // of the files that it holds
  std::string_view package;
  std::array<std::string_view, 3> versions;  // in the sonames of its packages for CUDA 11, 12 and 13
  bool is_optional = false;
  // One that is released apart from the toolkit keeps the suffix of its package's name in CUDA 13.
  bool is_separate = false;
};

constexpr LibraryPackage kLibraryPackages[] = {
    {"libcudart.", "nvidia-cuda-runtime", {"11.0", "12", "13"}},
    {"libnvrtc.", "nvidia-cuda-nvrtc", {"11.2", "12", "13"}},
    {"libcupti.", "nvidia-cuda-cupti", {"", "12", "13"}},
    {"libnvJitLink.", "nvidia-nvjitlink", {"", "12", "13"}},
    {"libcublas", "nvidia-cublas", {"11", "12", "13"}},
    {"libcufft", "nvidia-cufft", {"10", "11", "12"}},
    {"libcurand.", "nvidia-curand", {"10", "10", "10"}},
    {"libcusolver", "nvidia-cusolver", {"11", "11", "12"}},
    {"libcusparse.", "nvidia-cusparse", {"11", "12", "12"}},
    {"libnpp", "nvidia-npp", {"11", "12", "13"}, true},
    {"libcufile.", "nvidia-cufile", {"", "0", "0"}, true},
    {"libcudnn", "nvidia-cudnn", {"8 9", "8 9", "9"}, false, true},
    {"libnccl.", "nvidia-nccl", {"2", "2", "2"}, true, true},
    {"libcusparseLt.", "nvidia-cusparselt", {"", "0", "0"}, true, true},
    {"libnvshmem_host.", "nvidia-nvshmem", {"3", "3", "3"}, true, true},
};

const LibraryPackage* package_holding(std::string_view soname) {
  const auto holds = [&](const LibraryPackage& row) { return soname.starts_with(row.prefix); };
  const auto* row = std::ranges::find_if(kLibraryPackages, holds);
  return row != std::end(kLibraryPackages) ? row : nullptr;
}

std::string_view soname_version(std::string_view soname) {
  const size_t at = soname.find(".so.");
  return at == std::string_view::npos ? "" : soname.substr(at + 4);
}

std::set<int> releases_with(std::string_view soname) {
  std::set<int> releases;
  const LibraryPackage* row = package_holding(soname);
  if (row == nullptr || soname_version(soname).empty()) return releases;
  for (size_t i = 0; i < row->versions.size(); ++i) {
    if (std::ranges::count(split(row->versions.at(i), ' '), soname_version(soname)) != 0) {
      releases.insert(kFirstPackagedRelease + static_cast<int>(i));
    }
  }
  return releases;
}

std::string package_name(const LibraryPackage& row, int release) {
  const bool has_suffix = row.is_separate || release < kFirstWithoutSuffix;
  return fmt::format("{}{}", row.package, has_suffix ? fmt::format("-cu{}", release) : "");
}

}  // namespace

int cuda_release_of(const std::vector<std::string_view>& sonames) {
  std::set<int> common;
  for (const std::string_view soname : sonames) {
    const std::set<int> releases = releases_with(soname);
    if (releases.empty()) continue;
    if (common.empty()) common = releases;
    std::erase_if(common, [&](int release) { return !releases.contains(release); });
    if (common.empty()) return 0;
  }
  return common.size() == 1 ? *common.begin() : 0;
}

bool is_optional_library(std::string_view soname) {
  const LibraryPackage* row = package_holding(soname);
  return (row == nullptr || row->is_optional) && !nvidia_library_name(soname).empty();
}

std::vector<std::string> pip_packages_with(std::string_view soname) {
  std::vector<std::string> names;
  for (const int release : releases_with(soname)) names.push_back(package_name(*package_holding(soname), release));
  return names;
}

// Before CUDA 13, the wheels for aarch64 are built for servers, and a Jetson needs JetPack's libraries.
bool has_wheels(WheelPlatform platform, int release) {
  return release >= (platform == WheelPlatform::jetson ? 13 : platform == WheelPlatform::aarch64 ? 12 : 11);
}

std::string pip_requirement_for(std::string_view soname, int release, WheelPlatform platform) {
  const std::set<int> releases = releases_with(soname);
  if (releases.empty()) return {};
  // A driver runs the libraries of every release up to its own.
  const auto later = releases.upper_bound(release != 0 ? release : kWidelyRunRelease);
  release = later != releases.begin() ? *std::prev(later) : *later;
  const LibraryPackage& row = *package_holding(soname);
  const std::string_view version = soname_version(soname);
  const std::string_view major = version.substr(0, version.find('.'));
  const bool is_only_for_x86 =
      (row.package == "nvidia-cudnn" && major == "8") || (row.package == "nvidia-nccl" && release == 11);
  if (platform != WheelPlatform::x86_64 && is_only_for_x86) return {};
  if (platform == WheelPlatform::jetson && !has_wheels(platform, release)) return {};
  return package_name(row, release) + (major == "0" ? "" : fmt::format("=={}.*", major));
}

}  // namespace cudatrace
