#include "shim/api/api.h"

#include <algorithm>

#include "shim/base/text.h"

namespace cudatrace::shim {
namespace {

std::span<const Wrapper> named_in(std::span<const Wrapper> table, const char* name) {
  const char* letters = name + (starts_with(name, "__") ? 2 : 0);
  if (!starts_with(letters, "cu") && !starts_with(letters, "nv") && !starts_with(letters, "nccl")) return {};
  const auto first =
      std::ranges::partition_point(table, [&](const Wrapper& wrapper) { return compare(name_of(wrapper), name) < 0; });
  return {first,
          std::find_if(first, table.end(), [&](const Wrapper& wrapper) { return !equal(name_of(wrapper), name); })};
}

}  // namespace

std::span<const Wrapper> wrappers_named(const char* name) {
  const std::span<const Wrapper> all = kWrappers;
  const std::span<const Wrapper> frequent = named_in(all.first(kFrequentWrapperCount), name);
  return frequent.empty() ? named_in(all.subspan(kFrequentWrapperCount), name) : frequent;
}

std::span<const Wrapper> library_wrappers_named(const char* name) { return named_in(kLibraryWrappers, name); }

}  // namespace cudatrace::shim
