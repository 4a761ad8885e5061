// The device code inside a host executable, library or object. Visit a static library with support/archive.h.
#pragma once

#include <string>
#include <vector>

#include "analyzer/image/fatbin.h"

namespace cudatrace {

// The contents of __nv_module_id. An id stands for one source file that was compiled with -rdc.
struct RdcModules {
  std::vector<std::string> compiled;       // objects that the host link put into this file
  std::vector<std::string> device_linked;  // objects that a device link in this file covered ("def ID")
};

RdcModules read_module_ids(Bytes section);

// "solver.cu" for "_83bfe6dc_9_solver_cu_dc6c8250"; other punctuation in the name stays an underscore.
// An id of another shape comes back whole.
std::string source_of_module(std::string_view id);

// The views in its fatbins point into the bytes that were read.
struct HostFile {
  bool is_object = false;           // still to be linked
  std::vector<Fatbin> registered;   // .nv_fatbin
  std::vector<Fatbin> relocatable;  // __nv_relfatbin
  RdcModules modules;
  std::vector<std::string> needed;  // the shared libraries that it names
};

HostFile read_host_file(Bytes bytes);

// Fatbins in the file's other data, which a library loads by itself. This reads every byte of that data,
// and cannot find what is compressed or encrypted as a whole.
std::vector<Fatbin> find_embedded_fatbins(Bytes bytes);

}  // namespace cudatrace
