#include "shim/track/counters.h"

#include <poll.h>

#include <algorithm>

#include "shim/base/elf.h"
#include "shim/base/text.h"
#include "shim/core/driver.h"
#include "shim/writer/log.h"

namespace cudatrace::shim {
namespace {

using CounterState = format::LaunchCounter::State;

constexpr uint64_t kLongCall = 100 * kMillisecond;
constexpr uint64_t kTimeBetweenChecks = 10 * kMillisecond;
constexpr format::Id kMostCountersEver = 1024;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;  // It is held for every reading but a DirectRead.
  std::atomic<uint32_t> pauses = 0;
  std::array<std::atomic<Counter*>, 64> current{};
  std::atomic<format::Id> last_id = 0;
} counters;

Counter* known_counter(uint64_t context) {
  for (const std::atomic<Counter*>& place : counters.current) {
    Counter* counter = place.load(std::memory_order_acquire);
    if (counter == nullptr) break;
    if (counter->context == context && !counter->is_retired) return counter;
  }
  return nullptr;
}

void give_up(Counter& counter, CounterState state) {
  if (!counter.is_live.exchange(false)) return;
  shared(counter.record->state).store(state);
  // The rings need no longer hold its launches.
  for (uint32_t& reached : counter.reached) shared(reached).fetch_add(1U << 30);
}

void retire(Counter& counter) {
  give_up(counter, CounterState::ended);
  counter.is_retired = true;
}

// The time is taken first and stored last, so that the record never claims to be fresher than it is.
void read_counts(Counter& counter, const DriverMemory& memory) {
  const format::Time time = now();
  format::LaunchCounter& record = *counter.record;
  for (uint32_t i = 0; i < counter.channels.count; ++i) {
    const std::optional<ChannelReading> reading = memory.read_channel(counter.channels, i);
    if (!reading || !memory.is_in_use(counter.channels)) return retire(counter);
    const bool went_back = record.read != 0 && !format::has_reached(reading->begun, record.begun[i]);
    if (went_back || !format::has_reached(reading->issued, reading->begun)) return drop_counter(counter);
    if (reading->begun != record.begun[i] || record.read == 0) record.advanced[i] = now();
    record.begun[i] = reading->begun;
    shared(counter.reached[i]).store(reading->begun, std::memory_order_relaxed);
    record.issued[i] = reading->issued;
    shared(counter.issued[i]).store(reading->issued, std::memory_order_relaxed);
  }
  shared(record.read).store(time);
}

// The slots count only if they still hold the stream's latest kernel, and the GPU has ever written to them. A reading
// that fails leaves the one before it, since programs destroy their streams after a fault.
void read_slots(TicketedStream& stream, const DriverMemory& memory) {
  if (!stream.is_alive || stream.is_foreign) return;
  const format::Time time = now();
  const ChannelLayout& layout = stream.counter->channels;
  if (!stream.slots || stream.slots->queue != stream.queue) stream.slots = memory.find_slots(layout, stream.queue);
  const format::Ticket latest = shared(stream.last_kernel).load();
  bool holds_latest = false;
  bool was_written = false;
  uint32_t running = 0;
  format::Ticket in_running_slot;
  for (uint32_t i = 0; stream.slots && i < stream.slots->count; ++i) {
    const std::optional<SlotReading> slot = memory.read_slot(layout, *stream.slots, i);
    if (!slot || (slot->is_running() && !slot->channel)) return stream.slots.reset();
    holds_latest = holds_latest || (slot->channel == latest.channel && latest.covers(slot->number));
    was_written = was_written || slot->word != 0;
    if (!slot->is_running()) continue;
    ++running;
    in_running_slot = {slot->number, latest.counter, static_cast<uint8_t>(*slot->channel)};
  }
  if (!stream.slots || !holds_latest || !was_written) return stream.slots.reset();
  format::StreamTickets& record = *stream.record;
  shared(record.read).store(0);
  arch::order_stores();  // The reading is seen to be void before it changes.
  record.slots = stream.slots->count;
  record.running = running;
  record.latest_in_running_slot = in_running_slot;
  shared(record.read).store(time);
}

void read_streams(Counter& counter, const DriverMemory& memory) {
  counter.slots_read = now();
  for (TicketedStream* it = counter.streams; it != nullptr && counter.is_live; it = it->next) read_slots(*it, memory);
}

uint64_t age_of_oldest_call(format::Time time) {
  uint64_t oldest = 0;
  for (const Thread* thread = all_threads(); thread != nullptr; thread = thread->next) {
    format::PendingCall& call = thread->record->driver;
    const format::Time start = shared(call.start).load(std::memory_order_relaxed);
    if (shared(call.function).load(std::memory_order_relaxed) != 0 && start != 0 && start < time) {
      oldest = std::max(oldest, time - start);
    }
  }
  return oldest;
}

void read_during_long_call() {
  const Busy busy;
  const format::Time time = now();
  if (busy.nested() || age_of_oldest_call(time) < kLongCall) return;
  const DriverMemory memory;
  const Lock lock(counters.mutex);
  if (counters.pauses != 0) return;
  for_each_counter([&](Counter& counter) {
    read_counts(counter, memory);
    const format::Time moved = std::ranges::max(counter.record->advanced);
    if (time > std::max(moved, counter.slots_read) + kSecond) read_streams(counter, memory);
  });
}

int poll_then_read(pollfd* descriptors, nfds_t count, int timeout) {
  const int ready = poll(descriptors, count, timeout);
  if (ready == 0 && timeout != 0) read_during_long_call();
  return ready;
}

// A process that hangs or is killed makes no call after which the counts could be read. But the driver has a thread
// whose poll times out ten times a second, so the shim needs neither a thread nor a timer of its own.
void follow_driver_thread() {
  const LoadedElf library = loaded_at(driver.attached_at);
  library.for_each_import([&](const LoadedElf::Import& import) {
    if (equal(import.name, "poll")) library.redirect(import, address(&poll_then_read));
  });
}

Counter* add_counter(uint64_t context) {
  const Lock lock(counters.mutex);
  if (Counter* known = known_counter(context)) return known;
  auto* place =
      std::ranges::find_if(counters.current, [](const Counter* it) { return it == nullptr || it->is_retired; });
  if (place == counters.current.end() || counters.pauses != 0) return nullptr;
  auto* counter = make<Counter>();
  if (counter == nullptr) return nullptr;
  counter->context = context;
  counter->id = static_cast<uint16_t>(++counters.last_id);
  const DriverMemory memory;
  const std::optional<ChannelLayout> layout = memory.find_channels(context);
  if (layout && fullness(Pool::log) < 50) {
    counter->channels = *layout;
    counter->record = try_append(
        Pool::log,
        format::LaunchCounter{.id = counter->id, .context = context, .channels = layout->count, .found = now()});
  }
  counter->is_live = counter->record != nullptr;
  if (counter->is_live) read_counts(*counter, memory);
  place->store(counter, std::memory_order_release);
  return counter;
}

}  // namespace

// The flag is stored before the pauses are loaded, and a pause is counted before the flags are loaded. All
// four accesses must be sequentially consistent.
DirectRead::DirectRead(Thread& thread, const Counter& counter) : thread_(thread) {
  thread.reads_driver.store(true);
  if (counters.pauses != 0 || !counter.is_live) return;
  is_safe_ = counter.channels.peek_is_in_use();
  is_replaced_ = !is_safe_;
}

void for_each_counter(FunctionRef<Counter&> visit) {
  for (Counter* counter : counters.current) {
    if (counter != nullptr && counter->is_live) visit(*counter);
  }
}

[[gnu::noinline]] Counter* counter_for(uint64_t context) {
  if (Counter* known = known_counter(context)) return known;
  if (context == 0 || counters.last_id >= kMostCountersEver) return nullptr;
  const Busy busy;
  Counter* counter = add_counter(context);
  if (counter != nullptr && counter->is_live) follow_driver_thread();
  return counter;
}

[[gnu::cold]] void drop_counter(Counter& counter) { give_up(counter, CounterState::dropped); }

[[gnu::cold, gnu::noinline]] void search_for_queue(TicketedStream& stream, uint32_t moved, format::Ticket ticket) {
  constexpr uint64_t kPerThreadHandle = 2;
  Counter& counter = *stream.counter;
  const bool is_default = stream.handle <= kPerThreadHandle;
  // The other numbers of a ticket may have gone to another thread's stream.
  const bool is_own = ticket.is_exact() || (ticket && !counter.has_several_threads);
  if (is_default && stream.queue == 0 && !is_own) return;
  const Busy busy;
  const DriverMemory memory;
  const Lock lock(counters.mutex);
  if (counters.pauses != 0 || stream.searches_left == 0) return;
  --stream.searches_left;
  if (stream.queue == 0) {
    stream.queue = is_default ? memory.find_queue(counter.channels, ticket) : memory.queue_of(stream.handle);
  }
  for (uint32_t i = 0; i < counter.channels.count && counter.last_user_distance == 0; ++i) {
    if ((moved >> i & 1) != 0) counter.last_user_distance = memory.find_last_user(counter.channels, i, stream.queue);
  }
  if (stream.queue != 0 && counter.last_user_distance != 0) stream.searches_left = 0;
}

// A count only grows, so a few of a loop's waits show as much as all would. The analyzer checks each recorded one.
void check_has_begun(Counter& counter, format::Ticket ticket, format::Time time) {
  if (time < counter.last_checked.load(std::memory_order_relaxed) + kTimeBetweenChecks) return;
  counter.last_checked = time;
  const DriverMemory memory;
  const Lock lock(counters.mutex);
  if (counters.pauses != 0 || !counter.is_live) return;
  const std::optional<ChannelReading> reading = memory.read_channel(counter.channels, ticket.channel);
  if (!reading || !memory.is_in_use(counter.channels)) return retire(counter);
  if (!format::has_reached(reading->begun, ticket.first()) || !format::has_reached(reading->issued, reading->begun)) {
    drop_counter(counter);
  }
}

void pause_counters() {
  {
    const Lock lock(counters.mutex);
    const format::Time time = now();
    for_each_counter([&](Counter& counter) {
      if (counters.pauses == 0 && time > counter.record->read + kTimeBetweenChecks)
        read_counts(counter, DriverMemory());
    });
    ++counters.pauses;
  }
  const NoCancel no_cancel;
  for (const Thread* thread = all_threads(); thread != nullptr; thread = thread->next) {
    for (int naps = 0; naps < 20'000 && thread->reads_driver; ++naps) usleep(50);
  }
}

void resume_counters() {
  const Lock lock(counters.mutex);
  for_each_counter([](Counter& counter) {
    if (!DriverMemory().is_in_use(counter.channels)) retire(counter);
  });
  --counters.pauses;
}

void retire_counter(uint64_t context) {
  const Lock lock(counters.mutex);
  if (Counter* counter = known_counter(context)) retire(*counter);
}

void read_counters() {
  const Lock lock(counters.mutex);
  if (counters.pauses != 0) return;
  for_each_counter([](Counter& counter) {
    const DriverMemory memory;
    read_counts(counter, memory);
    read_streams(counter, memory);
  });
}

bool is_last_begun(format::Ticket ticket) {
  bool found = false;
  for_each_counter([&](const Counter& counter) {
    const format::LaunchCounter& record = *counter.record;
    found = found || (record.id == ticket.counter && ticket.channel < record.channels &&
                      ticket.covers(record.begun[ticket.channel]));
  });
  return found;
}

}  // namespace cudatrace::shim
