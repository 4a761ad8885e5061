// Which process this is, and which run and job it is part of.
#pragma once

#include <sys/utsname.h>

#include "shim/writer/folder.h"
#include "shim/writer/record.h"

namespace cudatrace::shim {

struct Identity {
  utsname system{};
  Path executable;
  Path base_folder;  // where the run started
  Text<64> boot;
  Text<192> run;
  Words<32> ancestors;
  uint64_t start_ticks = 0;
  int rank = -1;
  int world_size = 0;

  [[nodiscard]] Destination destination() const {
    return {base_folder.view(), base_name(executable.c_str()), system.nodename, run.view(), rank};
  }
};

// Null when there is no memory for it.
const Identity* find_identity();
void record_process(const Identity& identity, uint32_t flags);

}  // namespace cudatrace::shim
