#include "analyzer/rules/rule.h"

namespace cudatrace {

Family code_family() { return {}; }

}  // namespace cudatrace
