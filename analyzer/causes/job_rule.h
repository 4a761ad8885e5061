// Rules that compare the processes of a job, such as its ranks.
#pragma once

#include <functional>
#include <memory>

#include "analyzer/causes/outcome.h"
#include "analyzer/causes/rule.h"

namespace cudatrace {

// What a job rule kept of one process.
template <class Summary>
struct Member {
  size_t index;  // into Report::processes
  const Peer* peer;
  Summary summary;
};

// A diagnosis with what became of it. Only the judge and the job rules can say that.
struct Judged : Diagnosis {
  using Diagnosis::Diagnosis;
  explicit Judged(Diagnosis diagnosis) : Diagnosis(std::move(diagnosis)) {}

  Outcome outcome = Outcome::work_lost;
  // Whether a finding of that process only follows from this one. It is dropped if that holds wherever it was found.
  std::function<bool(const Diagnosis&, size_t process)> explains;
};

// One job rule at work on one job.
struct JobRule {
  // Only one process is loaded at a time. So `summarize` copies out the little that the rule needs, with no pointer or
  // view into the process, and returns nothing for a process that is of no interest. `decide` is called once, unless no
  // process gave a summary. Each of its diagnoses lists the indexes of its members in `processes`, the culprit first,
  // and its `time` is on the culprit's clock.
  template <class Summary>
  JobRule(std::optional<Summary> (*summarize)(const Process&),
          std::vector<Judged> (*decide)(const std::vector<Member<Summary>>&)) {
    const auto members = std::make_shared<std::vector<Member<Summary>>>();
    see = [=](const Process& process, size_t index) {
      if (auto summary = summarize(process)) members->push_back({index, &process.peer(), std::move(*summary)});
    };
    conclude = [=] { return members->empty() ? std::vector<Judged>() : decide(*members); };
  }

  std::function<void(const Process&, size_t index)> see;
  std::function<std::vector<Judged>()> conclude;
};

// Each job rule, fresh and in order.
std::vector<JobRule> job_rules();

}  // namespace cudatrace
