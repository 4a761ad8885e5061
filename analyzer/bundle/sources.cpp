#include "analyzer/bundle/sources.h"

#include <map>

namespace cudatrace {

Sources::Sources(const std::vector<TraceInput>& inputs, const Report& report) {
  std::map<std::string_view, const TraceInput*> by_name;
  for (const TraceInput& input : inputs) by_name[input.name] = &input;
  inputs_.reserve(report.processes.size());
  for (const ProcessSummary& process : report.processes) inputs_.push_back(*by_name.at(process.trace_file));
}

const Trace& Sources::load(size_t index) const {
  if (loaded_ == nullptr || loaded_index_ != index) {
    loaded_.reset();
    loaded_ = std::make_unique<const Trace>(inputs_.at(index).name, inputs_.at(index).read());
    loaded_index_ = index;
  }
  return *loaded_;
}

}  // namespace cudatrace
