// One process over time. Rules ask it questions; the records themselves are in trace().
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <span>
#include <typeindex>

#include "analyzer/model/process/job.h"
#include "analyzer/model/process/objects.h"
#include "analyzer/model/process/stacks.h"

namespace cudatrace {

inline constexpr Time kEndOfTime = ~Time{0};
inline constexpr Time kSecond = 1'000'000'000;

class Process {
 public:
  // `peer` is this process's own entry in the job.
  Process(const Trace& trace, Symbolizer& symbolizer, const Job& job, const Peer& peer);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() = default;

  const Trace& trace() const { return *trace_; }
  const Job& job() const { return *job_; }
  const Peer& peer() const { return *peer_; }
  const Objects& objects() const { return objects_; }
  const Stacks& stacks() const { return stacks_; }
  // The one model of that type, which is built from the process when it is first asked for.
  template <class Model>
  const Model& model() const {
    std::shared_ptr<const void>& built = models_[typeid(Model)];
    if (!built) built = std::make_shared<const Model>(*this);
    return *static_cast<const Model*>(built.get());
  }

  // As a finding shows it.
  Stack stack(Id id) const { return stacks_.shown(id); }

  // An allow-listed variable as it stood at `time`. Nothing when it was not set.
  std::optional<std::string_view> variable(std::string_view name, Time time) const;
  // The latest under that name; docs/trace-format.md lists the names.
  std::optional<std::string_view> host_fact(std::string_view name) const;

  const Binary* binary(Id id) const { return find_id(trace_->binaries, id); }
  const Binary* binary_at(format::Location location) const { return binary(format::binary_of(location)); }
  const Binary* binary_holding(uint64_t address, Time time) const;
  const Binary* driver_binary() const { return trace_->driver ? binary(trace_->driver->binary) : nullptr; }
  // 13000 for CUDA 13.0; 0 when no driver answered.
  int driver_version() const;
  // "580.65.06", from the name of libcuda's file or else from NVML. Empty when unknown.
  std::string_view driver_release() const;

  const Device* device(int ordinal) const { return find_id(trace_->devices, ordinal); }
  // With an unknown context: the only device, or the first when all are of one model. Otherwise null.
  const Device* device_of_context(uint64_t context, Time time) const;

  // What the program called: the outer runtime function, or under a static runtime the one that the stack names.
  std::string name_of(const Call& call) const { return called_name(call.function, call.outer, call.stack); }
  std::string name_of(const Moment& moment) const { return called_name(moment.function, moment.outer, moment.stack); }
  std::string called_name(Id function, Id outer, Id stack) const;

  // Those that started in [from, to], on any thread.
  std::span<const Call> calls_between(Time from, Time to) const;
  bool has_gap_between(Time from, Time to) const;
  // These count overwritten calls too.
  uint64_t count_calls(const std::function<bool(const Function&)>& matches) const;
  Time last_success(const std::function<bool(const Function&)>& matches) const;  // of a logged call; 0 for none
  // The last time that the driver accepted a kernel or a graph; 0 for never.
  Time last_launch() const { return last_launch_; }

 private:
  const Trace* trace_;
  const Job* job_;
  const Peer* peer_;
  Objects objects_;
  Stacks stacks_;
  std::unordered_map<Id, uint64_t> counts_;
  std::unordered_map<Id, Time> last_successes_;
  Time last_launch_ = 0;
  mutable std::map<std::type_index, std::shared_ptr<const void>> models_;
};

}  // namespace cudatrace
