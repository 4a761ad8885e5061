// The shared libraries of a process, as far as their paths and names tell what they are.
#pragma once

#include <vector>

#include "analyzer/model/process/process.h"

namespace cudatrace {

// The binaries whose file names start with `prefix`, in the order of their loading.
std::vector<const Binary*> libraries_named(const Process& process, std::string_view prefix);
// The first of them, or null.
const Binary* loaded_library(const Process& process, std::string_view prefix);

// Its absolute path where that is known.
std::string_view binary_path(const Binary& binary);
std::string_view folder_of_library(std::string_view path);
// "12.4.5.8" and "12" for libcublas.so.12.4.5.8. Empty when the file's name has no version.
std::string_view version_of_file(const Binary& binary);
// "qiskit_aer_gpu 0.15.1", for a binary that pip installed.
std::optional<std::string_view> pip_package_of(const Process& process, const Binary& binary);

}  // namespace cudatrace
