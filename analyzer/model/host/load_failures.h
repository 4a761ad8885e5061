// The libraries that a process could not load, from the loader's own messages.
#pragma once

#include <string_view>
#include <vector>

#include "analyzer/model/process/process.h"
#include "shim/format/loading.h"

namespace cudatrace {

struct LoadFailure : format::LoadFailure {
  enum class Kind : uint8_t {
    missing,   // `library` was not found
    outdated,  // `library` was found, and lacks a symbol or a version that `dependent` needs
    other,     // `library` was found, and refused for the reason in the message
  };

  Kind kind = Kind::other;
  std::string_view requested;  // as given to dlopen
  std::string_view message;
  std::string_view library;             // a name or a path; empty where nothing tells whose symbol is missing
  std::string_view dependent;           // the file that needed `library`; empty when the program asked for that itself
  std::string_view lacking;             // the symbol or the version
  std::vector<std::string_view> needs;  // the CUDA libraries that `requested` or `dependent` is linked to
  bool is_by_nvidia = false;            // One of NVIDIA's libraries asked for it.
  bool is_optional = false;             // Healthy programs do without it.

  // The program asked for a file of its own or of a framework's, rather than for one of NVIDIA's libraries.
  bool is_plugin() const;
};

// In the order of time. A message that the loader has translated is of the kind `other`.
std::vector<LoadFailure> load_failures(const Process& process);

// Those whose library was never loaded after all. Failed requests for the driver itself are left out, and so is a
// plug-in that only lacks another that failed.
std::vector<LoadFailure> unmet_loads(const Process& process);

// "libcufft" for /usr/lib/libcufft.so.11.
std::string_view library_stem(std::string_view path);

// The files of any version of that library in the usual folders. Those in LD_LIBRARY_PATH come first, in its order.
std::vector<std::string_view> copies_of(const Process& process, std::string_view library);

bool is_in_search_path(const Process& process, std::string_view file);

// The file that the loader took for an outdated library. Empty when unknown.
std::string_view file_found_for(const Process& process, const LoadFailure& failure);

}  // namespace cudatrace
