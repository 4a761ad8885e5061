#include "analyzer/rules/rule.h"

namespace cudatrace {

Family device_family() { return {}; }

}  // namespace cudatrace
