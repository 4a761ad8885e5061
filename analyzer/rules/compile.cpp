#include "analyzer/rules/rule.h"

namespace cudatrace {

Family compile_family() { return {}; }

}  // namespace cudatrace
