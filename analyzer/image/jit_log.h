// The messages of ptxas and nvlink, run as programs or inside the driver.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/image/code.h"

namespace cudatrace {

struct JitMessage {
  enum class Level { info, warning, error };  // "fatal" is an error

  Level level = Level::info;
  int line = 0;  // of the PTX; zero when none is given
  std::string text;
  std::string subject;                 // the first thing quoted: an instruction, a feature or a symbol
  std::optional<Arch> needs_target;    // "requires .target sm_80 or higher"
  std::optional<Arch> refused_target;  // "not supported on .target 'sm_90'"
  std::optional<Version> needs_ptx;    // "requires PTX ISA .version 8.0 or later"
  std::optional<Version> newest_ptx;   // "Unsupported .version 9.1; current version is '9.0'"
  bool is_unresolved_symbol = false;   // the subject is the symbol
};

// In order, without the closing "aborted due to errors" and without lines of any other shape.
std::vector<JitMessage> read_jit_log(std::string_view log);

}  // namespace cudatrace
