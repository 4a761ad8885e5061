#include "analyzer/render/section.h"

#include <fmt/core.h>

#include "analyzer/render/stack_rows.h"

namespace cudatrace {

std::string left_out(size_t count) { return fmt::format("... and {} more (--all shows them)", count); }

Rows bounded_rows(Rows rows, size_t limit) {
  if (rows.size() > limit && rows.size() - limit > 1) rows.push_back({left_out(keep_first(rows, limit))});
  return rows;
}

Group bounded_items(Group items, size_t limit) {
  if (const size_t dropped = keep_first(items, limit)) items.push_back({.text = left_out(dropped)});
  return items;
}

Rows limited_stack_rows(const Stack& stack, size_t rows, const Limits& limits) {
  return limits.fold ? folded_stack_rows(stack, rows) : whole_stack_rows(stack);
}

}  // namespace cudatrace
