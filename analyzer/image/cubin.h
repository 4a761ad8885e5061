#pragma once

#include <cstdint>

#include "analyzer/image/code.h"
#include "analyzer/image/contents.h"
#include "analyzer/support/bytes.h"

namespace cudatrace {

struct Cubin {
  Code code;
  bool relocatable = false;
  uint64_t expected_size = 0;
  bool truncated = false;  // then only the ELF header has been read
  ImageContents contents;
};

// The 64 bytes of the ELF header are enough for the architecture, though not for a suffix from CUDA 13.
Cubin read_cubin(Bytes bytes);

}  // namespace cudatrace
