// The launch counter of each context: finding it, reading it into the trace, and giving it up. It is a witness that
// the shim keeps checking, and drops at the first disagreement.
#pragma once

#include "shim/core/call.h"
#include "shim/format/counter.h"
#include "shim/track/counter_layout.h"

namespace cudatrace::shim {

using ChannelNumbers = std::array<uint32_t, format::LaunchCounter::kMostChannels>;

// It is never freed, and its record is null for a context that was searched in vain. What a launch reads comes first.
struct Counter {
  std::atomic<bool> is_live = false;
  std::atomic<bool> is_retired = false;  // Its context has ended, so that the handle may stand for another.
  uint16_t id = 0;
  std::atomic<uint32_t> last_user_distance = 0;
  uint64_t context = 0;
  ChannelLayout channels;
  // The driver's numbers as they were last seen. They may fall behind where threads race to store them, which makes a
  // later ticket less exact, and never wrong.
  ChannelNumbers issued{};
  // Numbers that the GPU is known to have reached, until which the rings hold on to a launch.
  ChannelNumbers reached{};
  format::LaunchCounter* record = nullptr;
  std::atomic<TicketedStream*> streams = nullptr;
  std::atomic<const Thread*> last_thread = nullptr;
  std::atomic<bool> has_several_threads = false;
  std::atomic<format::Time> last_checked = 0;
  format::Time slots_read = 0;
};

// A stream that has had a launch. A later stream with the same handle takes it over.
struct TicketedStream {
  Counter* counter = nullptr;
  uint64_t handle = 0;
  format::StreamTickets* record = nullptr;
  std::atomic<uint64_t> queue = 0;  // It is 0 while unknown.
  format::Ticket last_kernel;
  std::atomic<uint32_t> thread = 0;  // for a per-thread stream
  std::atomic<bool> is_alive = false;
  std::atomic<bool> is_foreign = false;  // Its context is not the one that is current for its launches.
  std::atomic<uint8_t> searches_left = 0;
  std::optional<SlotLayout> slots;
  TicketedStream* next = nullptr;
};

// While one is held, no call that the shim sees ends a context. False when one is doing so, or has.
class DirectRead : Pinned {
 public:
  DirectRead(Thread& thread, const Counter& counter);
  ~DirectRead() { thread_.reads_driver.store(false, std::memory_order_release); }
  explicit operator bool() const { return is_safe_; }
  // The context has other channels by now, so it ended out of the shim's sight.
  [[nodiscard]] bool found_context_replaced() const { return is_replaced_; }

 private:
  Thread& thread_;
  bool is_safe_ = false;
  bool is_replaced_ = false;
};

// Searches a context that is new. It is null when the shim has no room.
Counter* counter_for(uint64_t context);
void drop_counter(Counter& counter);
void for_each_counter(FunctionRef<Counter&> visit);

// Looks for the stream's queue, and for where a channel names it. `moved` has a bit for each channel that its latest
// kernel may have taken, and `ticket` is that kernel's if it is known.
void search_for_queue(TicketedStream& stream, uint32_t moved, format::Ticket ticket);

// A wait has returned that covered the launch with this ticket.
void check_has_begun(Counter& counter, format::Ticket ticket, format::Time time);

// Around any call that may end a context.
void pause_counters();
void resume_counters();
void retire_counter(uint64_t context);

// Copies how far the GPU has come into the trace.
void read_counters();

// Whether the latest reading found the launch's channel at its ticket.
bool is_last_begun(format::Ticket ticket);

}  // namespace cudatrace::shim
