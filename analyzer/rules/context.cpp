#include "analyzer/rules/rule.h"

namespace cudatrace {

Family context_family() { return {}; }

}  // namespace cudatrace
