#include "analyzer/rules/rule.h"

namespace cudatrace {

Family memory_family() { return {}; }

}  // namespace cudatrace
