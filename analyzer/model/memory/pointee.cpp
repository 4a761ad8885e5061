#include "analyzer/model/memory/pointee.h"

#include "analyzer/model/process/coverage.h"
#include "analyzer/support/saturating.h"
#include "analyzer/symbols/roles.h"

namespace cudatrace {
namespace {

constexpr uint64_t kNullPage = 64 << 10;
constexpr uint32_t kHostMemoryType = 1;

uint64_t adjoining_size(const Objects& objects, const Object& first, Time time) {
  uint64_t size = first.size;
  while (first.kind == ObjectKind::mapping) {
    const uint64_t end = capped_sum(first.handle, size);
    const Object* next = objects.alive(ObjectKind::mapping, end, time);
    if (next == nullptr || capped_sum(end, next->size) == end) break;
    size += next->size;
  }
  return size;
}

Pointee within(Pointee found, Pointee::State state, const Object& object, uint64_t size) {
  found.state = state;
  found.object = &object;
  found.begin = object.handle;
  found.size = size;
  found.pinned = object.kind == ObjectKind::pinned_memory || object.kind == ObjectKind::registered_memory;
  return found;
}

Pointee as_the_driver_knows_it(const format::Pointer& answer) {
  const bool has_range = answer.address - answer.range_begin < answer.range_size;
  return {.state = Pointee::State::live,
          .address = answer.address,
          .begin = has_range ? answer.range_begin : answer.address,
          .size = has_range ? answer.range_size : 0,
          .pinned = answer.memory_type == kHostMemoryType,
          .certain = true};
}

}  // namespace

Pointees::Pointees(const Failure& failure) : process_(failure.process) {
  const auto& all = process_->trace().pointers;
  // A fault's pointers are recorded once, by whichever thread meets it first.
  if (result::is_sticky(failure.result)) {
    tensors_.emplace(*process_, failure.time);
    for (const format::Pointer& answer : all) {
      if (answer.result != 0) answers_[answer.address] = &answer;
    }
  }
  for (const format::Pointer* answer : failure.evidence(all)) answers_[answer->address] = answer;
}

Pointee Pointees::in_tensor(Pointee segment, Time time) const {
  const Tensor* tensor = tensors_ ? tensors_->latest_at(segment.address, time) : nullptr;
  if (tensor == nullptr) return segment;
  if (is_alive(*tensor, time)) {
    segment.tensor = *tensor;
    segment.begin = tensor->address;
    segment.size = tensor->size;
  } else if (tensors_->is_whole_at(time) && tensor->freed > segment.object->created.time) {
    segment.freed_tensor = *tensor;
  }
  return segment;
}

Pointee Pointees::at(uint64_t address, Time time) const {
  using enum Pointee::State;
  const Objects& objects = process_->objects();
  if (const Object* object = objects.memory_at(address, time)) {
    const uint64_t size = adjoining_size(objects, *object, time);
    return in_tensor(within({.address = address, .certain = true}, live, *object, size), time);
  }
  if (address < kNullPage) return {.state = null, .address = address, .certain = true};
  const format::Pointer* answer = answers_.contains(address) ? answers_.at(address) : nullptr;
  const bool driver_answered = answer != nullptr && answer->result == 0;
  Pointee found{.address = address,
                .host_readable = answer != nullptr && answer->host_readable != 0,
                .certain = driver_answered || Coverage(*process_).all_allocations()};
  const std::vector<const Object*> history = objects.history_at(address, time);
  const auto reservation = std::ranges::find_if(history, [&](const Object* object) { return is_alive(*object, time); });
  // The driver also claims the addresses of a reservation, and those that a pool has taken back.
  const Object* ended = objects.freed_memory_at(address, time);
  const bool still_claimed =
      reservation != history.end() || (ended != nullptr && ended->kind == ObjectKind::pool_memory);
  if (driver_answered && answer->memory_type != 0 && !still_claimed) return as_the_driver_knows_it(*answer);
  if (ended != nullptr) return within(found, freed, *ended, ended->size);
  if (reservation != history.end()) return within(found, reserved, **reservation, (*reservation)->size);
  if (answer != nullptr) found.state = found.host_readable ? host : nothing;
  return found;
}

const Object* memory_below(const Process& process, uint64_t address, Time time) {
  const Object* nearest = nullptr;
  for (const Object& object : process.trace().objects) {
    const bool on_host = object.kind == ObjectKind::pinned_memory || object.kind == ObjectKind::registered_memory;
    if (!is_addressable(object.kind) || on_host || !is_alive(object, time) || object.handle > address) continue;
    if (nearest == nullptr || object.handle > nearest->handle) nearest = &object;
  }
  return nearest;
}

std::string pool_owner(const Process& process, Id stack) {
  constexpr std::array<std::string_view, 5> kPooling = {"PyTorch", "JAX", "CuPy", "TensorFlow", "ONNX Runtime"};
  const Stack frames = process.stack(stack);
  // An allocator's frame may be an inlined piece of the C++ library.
  const auto caller = std::ranges::find_if(frames, [](const Frame& frame) { return !frame.inlined; });
  const std::string component = caller != frames.end() ? component_of(*caller) : "";
  return std::ranges::count(kPooling, component) != 0 ? component : "";
}

}  // namespace cudatrace
