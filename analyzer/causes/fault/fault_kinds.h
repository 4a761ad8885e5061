// What each error code says that a kernel did.
#pragma once

#include <string_view>

#include "analyzer/report/cause.h"
#include "shim/api/result.h"

namespace cudatrace {

struct FaultKind {
  result::Code result;
  Cause cause;
  std::string_view deed;
  std::string_view advice;
};

const FaultKind& kind_of_fault(Result code);

}  // namespace cudatrace
