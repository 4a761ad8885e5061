#pragma once

#include <string>
#include <vector>

#include "analyzer/cli/verb.h"

namespace cudatrace {

// Runs the verb that the words name, or prints help, and returns the exit status. Throws InputError for a mistake.
int dispatch(std::vector<Verb> verbs, std::vector<std::string> words);

}  // namespace cudatrace
