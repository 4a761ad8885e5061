#include "analyzer/model/failures/attempt.h"

#include "analyzer/support/saturating.h"
#include "analyzer/support/text.h"
#include "shim/format/arguments.h"
#include "shim/format/pending_arguments.h"

namespace cudatrace {
namespace {

constexpr size_t kMostArguments = 4096;

// A trace says which kind of object a type stands for only in the description of a function that has that type.
ObjectKind kind_of_type(const Trace& trace, std::string_view type) {
  for (const auto& [id, function] : trace.functions) {
    const auto column = std::ranges::find(function.columns, type, &Column::type);
    if (column != function.columns.end()) return column->object;
  }
  return {};
}

bool ends_in_name(std::string_view whole, std::string_view last) {
  return whole.ends_with(last) && (whole.size() == last.size() || whole[whole.size() - last.size() - 1] == '.');
}

}  // namespace

Attempt::Attempt(const Failure& failed, const Call& of) : failure_(&failed), call_(&of) {
  for (Argument& argument : read_columns(failed.trace(), of)) {
    if (!argument.column.is_output) add(std::move(argument));
  }
  add_members();
}

void Attempt::add(Argument given) {
  if (arguments_.size() == kMostArguments) return;
  Argument& argument = arguments_.emplace_back(std::move(given));
  if (argument.value == 0) return;
  if (argument.is_handle()) {
    argument.object = process().objects().latest(argument.column.object, argument.value, time());
  } else if (argument.column.form == Function::kPointer) {
    argument.object = regions_of(process()).allocation_at(argument.value, time());
  }
}

void Attempt::add_members() {
  for (const auto& record : failure_->records<format::PointedTo>()) {
    if (record.call.start != time() || record.column >= call_->info->columns.size()) continue;
    std::vector<Column> members;
    for (const std::string_view text : record.items.texts(ItemType::column)) {
      Column& member = members.emplace_back(Column::parse(text));
      if (member.form == Function::kHandle) member.object = kind_of_type(failure_->trace(), member.type);
    }
    const Words words = record.items.words();
    for (size_t i = 0; i < words.size() && !members.empty(); ++i) {
      const Column& member = members[i % members.size()];
      std::string name(call_->info->columns[record.column].name);
      if (record.first_index != format::PointedTo::kNotAnArray)
        name += fmt::format("[{}]", record.first_index + i / members.size());
      if (!member.name.empty()) name += fmt::format(".{}", member.name);
      add({std::move(name), member, words[i], text_of(member, words[i])});
    }
  }
}

std::vector<const Argument*> Attempt::named(std::string_view pattern) const {
  std::vector<const Argument*> found;
  for (std::string_view name : split(pattern, '|')) {
    const bool wants_address = name.starts_with('&');
    name.remove_prefix(wants_address ? 1 : 0);
    for (const Argument& argument : arguments_) {
      const bool is_address = argument.column.form == Function::kPointer && !argument.is_memory();
      // An element answers to the name of its array too.
      const size_t length =
          argument.name.ends_with(']') && !name.ends_with(']') ? argument.name.rfind('[') : argument.name.size();
      const bool has_name = ends_in_name(std::string_view(argument.name).substr(0, length), name);
      if (has_name && is_address == wants_address) found.push_back(&argument);
    }
  }
  return found;
}

const Argument* Attempt::with_role(Role role) const {
  const std::optional<size_t> column = call_->info->column_of(role);
  const auto argument = std::ranges::find(arguments_, column, &Argument::index);
  return column && argument != arguments_.end() ? &*argument : nullptr;
}

std::vector<const Object*> Attempt::overlapping(ObjectKind kind, uint64_t address, uint64_t size) const {
  std::vector<const Object*> found = process().objects().alive_of_kind(kind, time());
  std::erase_if(found, [&](const Object* object) {
    return object->handle >= capped_sum(address, size) || address >= capped_sum(object->handle, object->size);
  });
  return found;
}

}  // namespace cudatrace
