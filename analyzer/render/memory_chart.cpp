#include "analyzer/render/memory_chart.h"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>

#include "analyzer/render/outline.h"
#include "analyzer/render/phrases.h"
#include "analyzer/support/text.h"

namespace cudatrace {
namespace {

constexpr int kPlotLeft = 80;
constexpr int kPlotTop = 12;
constexpr int kPlotWidth = 820;
constexpr int kPlotHeight = 240;
constexpr int kPlotTicks = 4;

struct PlotScale {
  uint64_t end_ns = 1;
  uint64_t top_bytes = 1;

  static int share(uint64_t part, uint64_t whole, int pixels) {
    return static_cast<int>(std::lround(static_cast<double>(part) / static_cast<double>(whole) * pixels));
  }
  [[nodiscard]] int x(uint64_t time) const { return kPlotLeft + share(time, end_ns, kPlotWidth); }
  [[nodiscard]] int y(uint64_t bytes) const { return kPlotTop + kPlotHeight - share(bytes, top_bytes, kPlotHeight); }
};

// The next size at which every tick is a round number.
uint64_t round_axis_top(uint64_t peak) {
  const uint64_t step = std::max<uint64_t>(std::bit_floor(peak) / 2, kPlotTicks);
  return std::max(peak, (peak + step - 1) / step * step);
}

std::string plot_axes(const PlotScale& scale) {
  std::string svg;
  for (int tick = 0; tick <= kPlotTicks; ++tick) {
    const uint64_t bytes = scale.top_bytes / kPlotTicks * tick;
    const uint64_t time = scale.end_ns / kPlotTicks * tick;
    svg += fmt::format(R"(<path class="grid" d="M{} {}h{}"/>)", kPlotLeft, scale.y(bytes), kPlotWidth);
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="end">{}</text>)", kPlotLeft - 8, scale.y(bytes) + 4,
                       readable_size(bytes));
    svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)", scale.x(time),
                       kPlotTop + kPlotHeight + 20, readable_duration(time));
  }
  return svg;
}

// Steps, with all the points of one pixel column drawn as their extent: a million points stay a small path.
std::string step_path(const ReportDetails::MemorySeries& series, const PlotScale& scale) {
  const auto& points = series.points;
  std::string path = fmt::format("M{} {}", scale.x(points[0].first), scale.y(0));
  for (size_t i = 0; i < points.size();) {
    const int column = scale.x(points[i].first);
    uint64_t low = points[i].second;
    uint64_t high = low;
    for (; i < points.size() && scale.x(points[i].first) <= column; ++i) {
      low = std::min(low, points[i].second);
      high = std::max(high, points[i].second);
    }
    path += fmt::format("H{}", column);
    if (low != high) path += fmt::format("V{}V{}", scale.y(low), scale.y(high));
    path += fmt::format("V{}", scale.y(points[i - 1].second));
  }
  return path + fmt::format("H{}", scale.x(scale.end_ns));
}

}  // namespace

MemoryChart chart_memory(const std::vector<ReportDetails::MemorySeries>& memory) {
  MemoryChart chart;
  PlotScale scale;
  for (const ReportDetails::MemorySeries& series : memory) {
    uint64_t peak = 0;
    for (const auto& [time, bytes] : series.points) {
      peak = std::max(peak, bytes);
      scale.end_ns = std::max(scale.end_ns, time);
    }
    if (peak != 0) chart.lines.push_back({&series, peak});
  }
  if (chart.lines.empty()) return chart;
  std::ranges::stable_sort(chart.lines, std::greater(), &MemoryChart::Line::peak_bytes);
  keep_first(chart.lines, kChartColours);
  scale.top_bytes = round_axis_top(chart.lines[0].peak_bytes);

  chart.svg = fmt::format(R"(<svg viewBox="0 0 {} {}" role="img" aria-label="Live bytes of each stack over time">)",
                          kPlotLeft + kPlotWidth + 40, kPlotTop + kPlotHeight + 30) +
              plot_axes(scale);
  for (size_t i = chart.lines.size(); i-- > 0;) {
    chart.svg += fmt::format(R"(<path class="line s{}" d="{}"/>)", i, step_path(*chart.lines[i].series, scale));
  }
  chart.svg += "</svg>\n";
  return chart;
}

}  // namespace cudatrace
