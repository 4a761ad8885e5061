#include "analyzer/trace/call.h"

namespace cudatrace {
namespace {

template <class Predicate>
std::optional<uint64_t> first_word_where(const Call& call, Predicate matches) {
  const auto& columns = call.info->columns;
  const auto column = std::ranges::find_if(columns, matches);
  return column != columns.end() ? call.word(static_cast<size_t>(column - columns.begin())) : std::nullopt;
}

}  // namespace

std::optional<uint64_t> Call::word(size_t column) const {
  const Words words = items.words();
  return column < words.size() ? std::optional(words[column]) : std::nullopt;
}

std::optional<uint64_t> Call::find(Role role, size_t after) const {
  const std::optional<size_t> column = info->column_of(role);
  return column ? word(*column + after) : std::nullopt;
}

std::optional<std::string_view> Call::text(Role role) const {
  const std::optional<size_t> column = info->column_of(role);
  return column ? string_arg(info->columns[*column].name) : std::nullopt;
}

std::optional<uint64_t> Call::arg(std::string_view column) const {
  return first_word_where(*this, [&](const Column& candidate) { return candidate.name == column; });
}

std::optional<uint64_t> Call::arg(std::initializer_list<std::string_view> columns) const {
  for (const std::string_view column : columns) {
    if (const auto value = arg(column)) return value;
  }
  return std::nullopt;
}

std::optional<uint64_t> Call::arg_of_type(std::initializer_list<std::string_view> types) const {
  return first_word_where(*this, [&](const Column& column) {
    return !column.is_output && std::ranges::find(types, column.type) != types.end();
  });
}

std::optional<std::string_view> Call::string_arg(std::string_view column) const {
  size_t index = 0;
  for (const Column& candidate : info->columns) {
    if (candidate.form != Function::kString) continue;
    if (candidate.name == column) return items.find(ItemType::text, index);
    ++index;
  }
  return std::nullopt;
}

const Call& Call::none() {
  static const Call kNone;
  return kNone;
}

}  // namespace cudatrace
