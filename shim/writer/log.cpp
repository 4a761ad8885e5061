#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  std::array<format::BlockHeader*, kPoolCount> open{};
  format::Status* status = nullptr;
  format::Status without_trace;
} log_state;

// A pool in heavy use grows in larger steps, and a small trace stays small.
uint64_t growth_step(Pool pool) {
  const unsigned percent = fullness(pool);
  return (percent > 1 && percent < 50 ? 32 * KiB : 8 * KiB) - sizeof(format::BlockHeader);
}

}  // namespace

void start_log() {
  log_state.open[static_cast<size_t>(Pool::log)] = first_block();
  log_state.status = try_append(Pool::log, format::Status{.flags = trace_is_locked() ? format::Status::kLocked : 0U});
}

format::Status& status() { return log_state.status != nullptr ? *log_state.status : log_state.without_trace; }

void count_dropped(format::Dropped what, uint64_t count) {
  shared(status().dropped[static_cast<size_t>(what)]).fetch_add(count, std::memory_order_relaxed);
}

LogSpace::LogSpace(Pool pool, uint64_t size) : lock_(log_state.mutex) {
  format::BlockHeader*& open = log_state.open[static_cast<size_t>(pool)];
  block_ = open;
  if (open != nullptr && size <= room_in(*open)) return;
  block_ = add_block(pool, std::max(size, growth_step(pool)));
  if (block_ != nullptr && (open == nullptr || room_in(*block_) - size > room_in(*open))) open = block_;
}

}  // namespace cudatrace::shim
