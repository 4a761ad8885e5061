// The one place where a severity is decided. docs/architecture.md gives the reasoning.
#pragma once

#include <optional>
#include <string_view>

#include "analyzer/causes/outcome.h"
#include "analyzer/report/finding.h"

namespace cudatrace {

// What the program stood to lose by a failure.
enum class Stake : uint8_t {
  answer,    // to a question or a favour, for which "no" is usual
  gpu,       // CUDA did not start
  code,      // a load, a look-up or a compilation
  memory,    // an allocation that was too much to ask
  work,      // a launch, a copy or a set
  clean_up,  // a free or a destroy
  other,
};

// Nothing for a failure that is only listed among the handled ones.
std::optional<Severity> severity_of(Stake stake, Outcome outcome);

// As `report --all` says it.
std::string_view reason_for(Stake stake, Outcome outcome);

// It is a finding only for want of a better one, so it becomes a note beside an error that stands by itself.
inline bool yields_to_other_errors(Outcome outcome) {
  return outcome == Outcome::stalled || outcome == Outcome::suspected;
}

}  // namespace cudatrace
