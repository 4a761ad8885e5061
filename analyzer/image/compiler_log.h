// The errors of any tool that compiles for a GPU: NVRTC, nvcc and its host compiler, ptxas and the linkers.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "analyzer/image/jit_log.h"

namespace cudatrace {

struct CompilerError : JitMessage {
  std::string file;            // of the source; empty for an error in PTX, or one with no place
  std::string echoed_line;     // the source line, where the log repeats it
  std::string missing_header;  // that an #include asked for
  bool is_in_ptx = false;
  bool refuses_architecture = false;
};

std::vector<CompilerError> read_compiler_errors(std::string_view log);

}  // namespace cudatrace
