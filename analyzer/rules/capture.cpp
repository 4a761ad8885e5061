#include "analyzer/rules/rule.h"

namespace cudatrace {

Family capture_family() { return {}; }

}  // namespace cudatrace
