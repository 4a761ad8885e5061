#include "analyzer/rules/rule.h"

namespace cudatrace {

Family copy_family() { return {}; }

}  // namespace cudatrace
