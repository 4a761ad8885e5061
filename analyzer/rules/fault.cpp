#include "analyzer/rules/rule.h"

namespace cudatrace {

Family fault_family() { return {}; }

}  // namespace cudatrace
