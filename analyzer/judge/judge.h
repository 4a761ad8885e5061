// The findings of one process: each root cause once, with all that follows from it folded in.
#pragma once

#include <vector>

#include "analyzer/causes/job_rule.h"
#include "analyzer/judge/policy.h"

namespace cudatrace {

struct Judgement {
  std::vector<Judged> findings;  // complete, and no longer tied to the process: they hold no claims
  std::vector<HandledFailure> handled;
  uint64_t unexamined = 0;  // distinct failures past the limit on how many are diagnosed
};

// Sets the severity from the outcome.
void apply_policy(Judged& judged, Stake stake = Stake::other);

Judgement judge(const Process& process);

}  // namespace cudatrace
