#include "analyzer/model/failures/bounds.h"

#include "analyzer/model/process/coverage.h"
#include "analyzer/support/saturating.h"
#include "shim/format/arguments.h"

namespace cudatrace {
namespace {

std::optional<uint64_t> granularity(const Attempt& attempt, uint64_t format::Granularity::*which) {
  for (const auto& record : attempt.failure().records<format::Granularity>()) {
    if (record.*which != 0) return record.*which;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uint64_t> gpu_attribute(const Attempt& attempt, std::string_view name) {
  const Device* device = attempt.failure().device();
  const Enumeration* attributes = find_id(attempt.process().trace().enumerations, "CUdevice_attribute");
  if (device == nullptr || attributes == nullptr) return std::nullopt;
  const auto known = std::ranges::find(attributes->names, fmt::format("CU_DEVICE_ATTRIBUTE_{}", name));
  if (known == attributes->names.end()) return std::nullopt;
  return device->attributes.value_of(attributes->values[static_cast<size_t>(known - attributes->names.begin())]);
}

std::optional<uint64_t> mapping_granularity(const Attempt& attempt) {
  return granularity(attempt, &format::Granularity::device_bytes);
}

std::optional<uint64_t> host_page_size(const Attempt& attempt) {
  return granularity(attempt, &format::Granularity::host_page_bytes);
}

std::optional<uint64_t> reserved_from(const Attempt& attempt, uint64_t address) {
  if (!Coverage(attempt.process()).all_allocations()) return std::nullopt;
  auto reservations = attempt.process().objects().alive_of_kind(ObjectKind::reservation, attempt.time());
  std::ranges::sort(reservations, {}, &Object::handle);
  uint64_t end = address;
  for (const Object* reservation : reservations) {
    if (covers(*reservation, end)) end = capped_sum(reservation->handle, reservation->size);
  }
  return end - address;
}

std::vector<const Object*> overlapping(const Attempt& attempt, ObjectKind kind, uint64_t address, uint64_t size) {
  std::vector<const Object*> found = attempt.process().objects().alive_of_kind(kind, attempt.time());
  std::erase_if(found, [&](const Object* object) {
    return object->handle >= capped_sum(address, size) || address >= capped_sum(object->handle, object->size);
  });
  return found;
}

}  // namespace cudatrace
