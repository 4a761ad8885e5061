// Whether a thread is at a place from which a library can be loaded.
#pragma once

#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/attach/address_space.h"
#include "analyzer/attach/machine.h"

namespace cudatrace {

enum class Safety {
  safe,
  unsafe,   // this thread may hold a lock that loading needs, so another must do it
  forbids,  // no thread may do it now: this one is loading, unloading or forking
};

class SafePoints {
 public:
  explicit SafePoints(const AddressSpace& space) : space_(space) {}

  // `call` is the one that the thread sleeps in or is coming out of.
  Safety judge(std::span<const NativeFrame> frames, const std::optional<machine::SystemCall>& call);
  bool is_in_libc(std::span<const NativeFrame> frames) {
    return !frames.empty() && known(frames[0]).part == Part::libc;
  }

 private:
  enum class Part { program, libc, loader, allocator };
  struct Known {
    Part part = Part::program;
    std::vector<LoadedFile::Symbol> forbidding_functions;
  };

  const Known& known(const NativeFrame& frame);

  const AddressSpace& space_;
  std::map<std::pair<std::string, uint64_t>, Known> files_;  // by path and bias
};

}  // namespace cudatrace
