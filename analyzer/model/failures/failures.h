// Everything that went wrong in a process.
#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "analyzer/model/process/failure.h"

namespace cudatrace {

// Those for which Failure::is_cudas holds, by time.
const std::vector<Failure>& cuda_failures(const Process& process);
// Those of them that came before this one, which must be among them.
inline std::span<const Failure> failures_before(const Failure& failure) {
  return {cuda_failures(*failure.process).data(), &failure};
}
// The failures of every other kind, in no order.
const std::vector<Failure>& other_failures(const Process& process);

// The process ended at the fault in its dump, so a call that it left open is no finding of its own.
bool was_stopped_by_core_dump(const Process& process);

struct LibraryMessage {
  std::string_view text;
  bool may_be_stale = false;
};

// The library's own words on the failure.
std::optional<LibraryMessage> library_message(const Failure& failure);

}  // namespace cudatrace
