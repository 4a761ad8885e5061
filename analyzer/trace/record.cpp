#include "analyzer/trace/record.h"

namespace cudatrace {
namespace {

std::optional<Item> take_item(Bytes& rest) {
  if (rest.size() < sizeof(format::ItemHeader)) return std::nullopt;
  const auto header = read_at<format::ItemHeader>(rest, 0);
  if (!holds(rest, sizeof header, header.size)) return std::nullopt;
  const Item item{header.type, rest.substr(sizeof header, header.size)};
  rest.remove_prefix(std::min<uint64_t>(rest.size(), sizeof header + format::padded(header.size)));
  return item;
}

}  // namespace

std::vector<uint64_t> Words::all() const {
  std::vector<uint64_t> words(size());
  for (size_t i = 0; i < words.size(); ++i) words[i] = (*this)[i];
  return words;
}

std::vector<std::pair<uint64_t, uint64_t>> Words::pairs() const {
  std::vector<std::pair<uint64_t, uint64_t>> found;
  for (size_t i = 0; i + 1 < size(); i += 2) found.emplace_back((*this)[i], (*this)[i + 1]);
  return found;
}

std::optional<uint64_t> Words::value_of(uint64_t key) const {
  for (size_t i = 0; i + 1 < size(); i += 2) {
    if ((*this)[i] == key) return (*this)[i + 1];
  }
  return std::nullopt;
}

std::optional<Bytes> Items::find(ItemType type, size_t index) const {
  Bytes rest = bytes_;
  while (const auto item = take_item(rest)) {
    if (item->type == type && index-- == 0) return item->bytes;
  }
  return std::nullopt;
}

std::vector<std::string_view> Items::texts(ItemType type) const {
  std::vector<std::string_view> found;
  Bytes rest = bytes_;
  while (const auto item = take_item(rest)) {
    if (item->type == type) found.push_back(item->bytes);
  }
  return found;
}

std::vector<Item> Items::all() const {
  std::vector<Item> found;
  Bytes rest = bytes_;
  while (const auto item = take_item(rest)) found.push_back(*item);
  return found;
}

}  // namespace cudatrace
