#include "tests/fake/driver/counter.h"

#include <poll.h>
#include <sys/mman.h>

#include <algorithm>
#include <span>
#include <thread>

namespace cudatrace::fake {

// Names the place that the GPU writes to.
struct Semaphore {
  void* pool = nullptr;
  uint64_t* address = nullptr;
};

struct Channel {
  Channels* manager = nullptr;
  std::array<uint64_t, 200> unknown{};
  Queue* last_user = nullptr;
  std::array<uint64_t, 70> unknown_too{};
  Channels* manager_again = nullptr;
  uint64_t issued = 1;
  uint64_t flushed = 0;
  uint64_t known_begun = 0;
  Semaphore* record = nullptr;
  Semaphore semaphore;
  uint64_t count = 1;
  bool is_blocked = false;
};

struct Slot {
  std::array<uint64_t, 3> unknown{};
  Semaphore* record = nullptr;
  uint64_t unknown_too = 0;
  Queue* owner = nullptr;
  Channel* channel = nullptr;
  uint64_t number = 0;
  Semaphore semaphore;
  uint64_t word = 0;  // Its upper half is odd while the kernel runs.
  std::array<uint64_t, 16> padding{};
};

struct Queue {
  Context* context = nullptr;
  std::array<Slot*, 8> turns{};
  size_t launches = 0;
  Channel* channel = nullptr;
  bool is_unfinished = false;
  std::array<uint64_t, 64> padding{};
  std::array<Slot, 8> slots;
};

// It is one mapping, so that a read after the context has ended faults.
struct Channels {
  uint64_t references = 1;
  Context* context = nullptr;
  std::array<Channel*, 9> list{};
  size_t queue_count = 0;
  std::array<Channel, 8> channels;
  std::array<Queue, 64> queues;
};

namespace {

bool counter_is(std::string_view meaning) {
  static const std::string chosen = setup().driver.text("counter", "");
  return chosen == meaning;
}

size_t channel_count() { return std::clamp<size_t>(setup().driver.number("channels", 8), 1, 8); }

Queue& queue_of(Stream& stream, Channels& all) {
  if (stream.queue != nullptr) return *stream.queue;
  Queue& queue = *new (&all.queues[all.queue_count % all.queues.size()]) Queue{.context = all.context};
  queue.channel = &all.channels[all.queue_count++ % channel_count()];
  for (size_t i = 0; i < queue.slots.size() && !setup().driver.has("no_slots"); ++i) {
    Slot& slot = *(queue.turns[i] = &queue.slots[i]);
    slot.record = &slot.semaphore;
    slot.semaphore.address = &slot.word;
    slot.owner = &queue;
  }
  return *(stream.queue = &queue);
}

void publish(uint64_t& word, uint64_t value) { std::atomic_ref(word).store(value); }

void set_running(Slot& slot, bool is_running) { publish(slot.word, uint64_t{is_running ? 5U : 6U} << 32); }

void count_up(Channel& channel) {
  publish(channel.count, channel.issued - (counter_is("behind") ? 1 : 0));
  publish(channel.known_begun, channel.count);
}

}  // namespace

void open_channels(Context& context) {
  context.legacy_stream.queue = context.per_thread_stream.queue = nullptr;
  if (counter_is("")) return;
  void* pages = mmap(nullptr, sizeof(Channels), PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  auto* all = new (pages) Channels{.context = &context};
  for (size_t i = 0; i < channel_count(); ++i) {
    Channel& channel = *(all->list[i] = &all->channels[i]);
    channel.manager = channel.manager_again = all;
    channel.record = &channel.semaphore;
    channel.semaphore.address = &channel.count;
  }
  context.channels = all;
  static std::once_flag started;
  std::call_once(started, [] {
    std::thread([] {
      for (;;) ::poll(nullptr, 0, 100);
    }).detach();
  });
}

void close_channels(Context& context) {
  if (Channels* all = context.channels.exchange(nullptr)) munmap(all, sizeof(Channels));
}

void submit(Stream& stream, Work work, const std::function<void()>& run) {
  Context& context = *stream.context;
  if (counter_is("") || stream.capture != nullptr) return run();
  const auto lock = lock_driver();
  if (context.channels == nullptr) return;
  Queue& queue = queue_of(stream, *context.channels);
  Channel& channel = *queue.channel;
  channel.last_user = &queue;
  if (!counter_is("frozen")) publish(channel.issued, channel.issued + 1);
  const bool is_kernel = work == Work::kernel || work == Work::dependent_kernel;
  Slot* slot = is_kernel ? &queue.slots[queue.launches++ % queue.slots.size()] : nullptr;
  if (slot != nullptr) {
    slot->channel = &channel;
    publish(slot->number, channel.issued);
  }
  const bool overlaps = queue.is_unfinished && work == Work::dependent_kernel && slot->word >> 32 != 5;
  channel.is_blocked = channel.is_blocked || (!overlaps && (queue.is_unfinished || context.pending_fault != 0));
  run();
  if (counter_is("ahead")) count_up(channel);
  if (channel.is_blocked) return;
  queue.is_unfinished = overlaps || context.pending_fault != CUDA_SUCCESS || context.stuck_stream == &stream;
  if (slot != nullptr) set_running(*slot, queue.is_unfinished);
  if (!queue.is_unfinished || !counter_is("ended")) count_up(channel);
}

void drain_channels(Context& context) {
  Channels* all = context.channels;
  if (all == nullptr || context.pending_fault != CUDA_SUCCESS) return;
  for (Queue& queue : all->queues) {
    queue.is_unfinished = false;
    for (Slot& slot : queue.slots) set_running(slot, false);
  }
  for (Channel& channel : std::span(all->channels).first(channel_count())) {
    channel.is_blocked = false;
    count_up(channel);
  }
}

}  // namespace cudatrace::fake
