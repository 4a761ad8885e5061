#pragma once

#include <optional>
#include <string>

#include "analyzer/share/redactor.h"

namespace cudatrace {

// The image's device code at its old length, with compressed entries packed again. Nothing when some of it cannot be
// read, and so might hide a name.
std::optional<std::string> redacted_device_code(const ImageRecord& image, const Redactor& redactor);

}  // namespace cudatrace
