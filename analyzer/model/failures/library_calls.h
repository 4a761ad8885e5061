// What NVIDIA's libraries were asked, and how their failures relate to CUDA's.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "analyzer/model/process/failure.h"

namespace cudatrace {

// A library's call often fails only because a CUDA call inside it did. That one then stands for both, and names the
// library's call in Failure::library. The failures are sorted by time.
void trace_library_failures_to_cuda(std::vector<Failure>& failures);

struct LibraryMessage {
  std::string_view text;
  bool may_be_stale = false;
};

// The library's own words on the failure.
std::optional<LibraryMessage> library_message(const Failure& failure);

// "cuBLAS", for a failure of a library's own call.
std::string_view library_name(const Failure& failure);

struct ArgumentText {
  std::string name;
  std::string value;  // a number, an address or an enumerator
};

std::vector<ArgumentText> arguments_in_words(const Failure& failure);

}  // namespace cudatrace
