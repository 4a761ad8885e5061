#include "analyzer/rules/rule.h"

namespace cudatrace {

Family driver_family() { return {}; }

}  // namespace cudatrace
