// What a compiler's errors mean, whether it ran inside the driver, as a library or as a program.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "analyzer/causes/rule.h"
#include "analyzer/model/code/compiler_run.h"

namespace cudatrace {

// The first errors, each with its line, and all of them as a listing.
void show_errors(Diagnosis& found, const Refusal& refusal);

std::optional<Diagnosis> feature_above_target(const Refusal& refusal);
std::optional<Diagnosis> unresolved_symbol(const Refusal& refusal);
Diagnosis invalid_ptx(const Refusal& refusal);

}  // namespace cudatrace
