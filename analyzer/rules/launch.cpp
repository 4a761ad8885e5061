#include "analyzer/rules/rule.h"

namespace cudatrace {

Family launch_family() { return {}; }

}  // namespace cudatrace
