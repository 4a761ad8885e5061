// The traces that a report covers, in the order of its processes.
#pragma once

#include <memory>
#include <vector>

#include "analyzer/inputs/inputs.h"
#include "analyzer/report/report.h"

namespace cudatrace {

class Sources {
 public:
  Sources(const std::vector<TraceInput>& inputs, const Report& report);

  const std::vector<TraceInput>& inputs() const { return inputs_; }
  size_t size() const { return inputs_.size(); }
  // Only the last one stays in memory, so a job of one process is decoded once. A later call ends the reference's life.
  const Trace& load(size_t index) const;

 private:
  std::vector<TraceInput> inputs_;
  mutable std::unique_ptr<const Trace> loaded_;
  mutable size_t loaded_index_ = 0;
};

}  // namespace cudatrace
