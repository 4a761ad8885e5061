#include "analyzer/model/work/pending.h"

#include <ranges>
#include <set>

#include "analyzer/model/work/graphs.h"
#include "analyzer/model/work/launch.h"
#include "analyzer/model/work/progress.h"
#include "analyzer/model/work/work_graph.h"
#include "analyzer/symbols/names.h"

namespace cudatrace {

PendingWork pending_work(const Process& process, Time time, uint64_t context, const Progress* progress) {
  // Each costs a walk through the calls.
  constexpr size_t kMaxGraphsExpanded = 64;
  const WorkGraph::InFlight in_flight = work_of(process).in_flight(time, context);
  PendingWork work{.last_wait = in_flight.last_wait,
                   .complete = in_flight.complete || (progress != nullptr && progress->is_complete())};
  std::set<uint64_t> graphs;
  for (const Call* call : in_flight.calls) {
    if (progress != nullptr && progress->state_of(*call) != Progress::State::running) continue;
    if (call->effect() == Effect::launch) work.kernels.push_back({call});
    if (call->effect() == Effect::transfer) work.transfers.push_back({call});
    if (call->effect() != Effect::graph_launch || !graphs.insert((*call)[Role::graph_exec]).second) continue;
    const PendingWork graph = graphs.size() <= kMaxGraphsExpanded ? work_of_launch(process, *call) : PendingWork();
    if (graph.kernels.empty()) work.opaque_graphs.push_back(call);
    work.kernels.insert(work.kernels.end(), graph.kernels.rbegin(), graph.kernels.rend());
    work.transfers.insert(work.transfers.end(), graph.transfers.begin(), graph.transfers.end());
  }
  std::ranges::reverse(work.kernels);
  return work;
}

PendingWork work_of_launch(const Process& process, const Call& launch) {
  if (launch.effect() == Effect::launch) return {.kernels = {{&launch}}};
  const auto [all, others] = nodes_of_graph(process, launch);
  PendingWork work;
  for (const Call* kernel : running_in_graph(process, launch, all).value_or(all))
    work.kernels.push_back({kernel, &launch});
  for (const Call* node : others) work.transfers.push_back({node, &launch});
  if (work.kernels.empty()) work.opaque_graphs.push_back(&launch);
  return work;
}

std::vector<std::string> pending_kernel_names(const Process& process) {
  constexpr size_t kPendingKernelsNamed = 8;
  const PendingWork work = pending_work(process, kEndOfTime, 0);
  std::vector<std::string> names;
  std::set<Id> seen;
  for (const PendingKernel& pending : work.kernels | std::views::reverse) {
    if (names.size() == kPendingKernelsNamed || !seen.insert(pending.launch->kernel).second) continue;
    const std::string name = kernel_name(find_id(process.trace().kernels, pending.launch->kernel));
    names.push_back(name.empty() ? "a kernel of unknown name" : short_name(name));
  }
  std::ranges::reverse(names);
  if (!work.opaque_graphs.empty()) names.emplace_back("a graph whose kernels are not in the trace");
  return names;
}

}  // namespace cudatrace
