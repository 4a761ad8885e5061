#pragma once

#include <cstdint>
#include <string>

#include "analyzer/bundle/messages.h"

namespace cudatrace {

// GitHub's limit on an attachment, by the smaller reading of "25 MB".
inline constexpr uint64_t kMaxBundleSize = 25'000'000;

struct BundleOptions {
  bool images = false;
  bool redact = true;
  Messages messages = Messages::known;
  uint64_t size_limit = kMaxBundleSize;
  std::string written_by;
};

}  // namespace cudatrace
