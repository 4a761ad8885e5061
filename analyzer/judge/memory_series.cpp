#include "analyzer/judge/summary.h"
#include "analyzer/model/memory/regions.h"
#include "analyzer/support/saturating.h"

namespace cudatrace {
namespace {

using MemorySeries = ReportDetails::MemorySeries;

constexpr size_t kSeriesShown = 6;

uint64_t since_start(const Process& process, Time time) { return excess(time, process.trace().process.time); }

// Each point is the most that the pool had in that period.
void add_pool_series(std::vector<MemorySeries>& all, const Process& process, const format::TensorPool& pool) {
  MemorySeries reserved{.label = fmt::format("reserved by PyTorch's pool on GPU {}", pool.device)};
  MemorySeries tensors{.label = fmt::format("in PyTorch's live tensors on GPU {}", pool.device)};
  const auto periods = std::span(pool.periods).first(std::min<size_t>(pool.period_count, pool.periods.size()));
  const auto add = [&](Time time, uint64_t in_segments, uint64_t in_tensors) {
    reserved.points.emplace_back(since_start(process, time), in_segments);
    tensors.points.emplace_back(since_start(process, time), in_tensors);
  };
  for (const auto& period : periods) add(period.start, period.most_reserved, period.most_allocated);
  // Nothing changed after the last period, or there would be another.
  const Time end = process.trace().last_time;
  const Time settled = periods.empty() ? end : capped_sum(periods.back().start, pool.period_length);
  for (const Time time : {std::min(settled, end), end}) add(time, pool.reserved, pool.allocated);
  all.push_back(std::move(reserved));
  all.push_back(std::move(tensors));
}

MemorySeries series_of_site(const Process& process, const AllocationSite& site) {
  MemorySeries series{.stack = process.stack(site.stack)};
  for (const auto& sample : std::span(site.samples).first(std::min<size_t>(site.sample_count, site.samples.size()))) {
    series.points.emplace_back(since_start(process, sample.time), sample.live_bytes);
  }
  series.points.emplace_back(since_start(process, site.last_change), site.live_bytes);
  series.points.emplace_back(since_start(process, process.trace().last_time), site.live_bytes);
  return series;
}

}  // namespace

std::vector<MemorySeries> memory_series_of(const Process& process) {
  std::vector<MemorySeries> all;
  for (const auto& pool : process.trace().records<format::TensorPool>()) add_pool_series(all, process, pool);
  std::vector<const AllocationSite*> sites;
  for (const auto& [id, site] : process.trace().allocation_sites) {
    if (is_on_gpu(site) && site.peak_bytes != 0 && !is_in_tensor_pool(process, site.stack)) sites.push_back(&site);
  }
  std::ranges::stable_sort(sites, std::greater(), &AllocationSite::peak_bytes);
  sites.resize(std::min(sites.size(), kSeriesShown));
  for (const AllocationSite* site : sites) all.push_back(series_of_site(process, *site));
  return all;
}

}  // namespace cudatrace
