#include "analyzer/image/contents.h"

#include <algorithm>

namespace cudatrace {

bool driver_supplies(std::string_view symbol) {
  constexpr std::array<std::string_view, 6> kNames = {"vprintf", "vfprintf",     "malloc",
                                                      "free",    "__assertfail", "__profile"};
  return std::ranges::find(kNames, symbol) != kNames.end() || symbol.starts_with("__cuda_syscall") ||
         symbol.starts_with("cnp");
}

}  // namespace cudatrace
