// The frameworks that come in builds with and without CUDA, and which build a process loaded.
#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/model/process/process.h"

namespace cudatrace {

// A list in a column has spaces between its entries.
struct Framework {
  std::string_view name;
  std::string_view libraries;     // how the file name of its main library starts
  std::string_view cuda_parts;    // how the name of a file or a package starts that only its CUDA build has
  bool parts_lie_beside = false;  // they are never installed anywhere else, so their absence is proof
  std::string_view cpu_package;   // the Python distribution of its build without CUDA, if that has a name of its own
  std::string_view install;       // a command that gives the CUDA build; {} is the major release of CUDA
  std::string_view request;       // how a program asks it for the GPU
};

std::span<const Framework> known_frameworks();

// The framework whose CUDA build has that file, or null.
const Framework* framework_with_part(std::string_view path);

struct LoadedFramework {
  const Framework* framework = nullptr;
  Time time = 0;
  std::string_view path;
  std::string_view cuda_part;  // that is installed with it; empty for none
  std::string cpu_package;     // "onnxruntime 1.23.0", when that distribution is installed
  bool saw_all_neighbours = false;

  bool lacks_cuda_part() const { return !framework->cuda_parts.empty() && saw_all_neighbours && cuda_part.empty(); }
};

// Each framework once. Only a trace made under `cudatrace run` has any.
std::vector<LoadedFramework> loaded_frameworks(const Process& process);

}  // namespace cudatrace
