// Where the driver keeps its counts. None of this is documented: each part is found by its shape, a few steps from a
// handle, and a driver that looks otherwise has no counter. Nothing here writes, and only `peek_*` can fault.
#pragma once

#include <array>
#include <optional>

#include "shim/base/guest.h"
#include "shim/format/counter.h"

namespace cudatrace::shim {

template <class T>
T peek(uint64_t where) {
  return shared(*pointer<T>(where)).load(std::memory_order_relaxed);
}

// The channels through which a context sends kernels. A context points to a manager, which lists them.
struct ChannelLayout {
  uint64_t manager_field = 0;  // in the context
  uint64_t manager = 0;
  uint64_t channel_field = 0;  // in the manager
  uint64_t first_channel = 0;
  uint64_t first_issued = 0;
  uint32_t stride = 0;
  uint32_t count = 0;

  [[nodiscard]] uint64_t issued_word(uint32_t channel) const { return first_issued + uint64_t{channel} * stride; }

  // These read directly, so the context must be alive. The first shows that the others may be called.
  [[nodiscard]] bool peek_is_in_use() const {
    return peek<uint64_t>(manager_field) == manager && peek<uint64_t>(channel_field) == first_channel;
  }
  [[nodiscard]] uint32_t peek_issued(uint32_t channel) const { return peek<uint32_t>(issued_word(channel)); }
  // The driver's own copy of the count, which lags by up to the length of its queue.
  [[nodiscard]] uint32_t peek_known_begun(uint32_t channel) const { return peek<uint32_t>(issued_word(channel) + 16); }
  [[nodiscard]] uint64_t peek_last_user(uint32_t channel, uint32_t distance) const {
    return peek<uint64_t>(issued_word(channel) - distance);
  }

  // Nothing for an address that is not one of the channels.
  [[nodiscard]] std::optional<uint32_t> index_of(uint64_t channel) const;
};

// The slots that a stream's kernels take in turn. Each holds a channel and the number that it last got there.
struct SlotLayout {
  uint64_t queue = 0;
  uint32_t channel_offset = 0;
  uint32_t count = 0;
  std::array<uint64_t, 8> slots{};
};

struct ChannelReading {
  uint32_t begun = 0;
  uint32_t issued = 0;
};

struct SlotReading {
  std::optional<uint32_t> channel;  // Nothing for a slot that is unused.
  uint32_t number = 0;
  uint32_t word = 0;

  [[nodiscard]] bool is_running() const { return word % 2 != 0; }
};

// Each answer is empty when the memory is gone or has another shape. None takes more than a few hundred reads.
class DriverMemory {
 public:
  DriverMemory();

  [[nodiscard]] std::optional<ChannelLayout> find_channels(uint64_t context) const;
  [[nodiscard]] bool is_in_use(const ChannelLayout& layout) const;
  [[nodiscard]] std::optional<ChannelReading> read_channel(const ChannelLayout& layout, uint32_t channel) const;

  // A stream's queue is the driver's own record of it, which the handle of a stream that the program made points to.
  [[nodiscard]] uint64_t queue_of(uint64_t stream) const { return word_at(stream); }
  // That of a default stream, whose handle is no pointer. It must be the last to have used that ticket's channel.
  [[nodiscard]] uint64_t find_queue(const ChannelLayout& layout, format::Ticket ticket) const;
  // How far before its issued word a channel names the queue that used it last. It is 0 unless that is this one.
  [[nodiscard]] uint32_t find_last_user(const ChannelLayout& layout, uint32_t channel, uint64_t queue) const;

  [[nodiscard]] std::optional<SlotLayout> find_slots(const ChannelLayout& layout, uint64_t queue) const;
  [[nodiscard]] std::optional<SlotReading> read_slot(const ChannelLayout& layout, const SlotLayout& slots,
                                                     uint32_t slot) const;

 private:
  // The words at an address, or zeros from the first that cannot be read.
  template <size_t Count>
  [[nodiscard]] std::array<uint64_t, Count> words_at(uint64_t where) const;
  [[nodiscard]] uint64_t word_at(uint64_t where) const;
  [[nodiscard]] std::optional<uint64_t> gpu_word(uint64_t record) const;
  [[nodiscard]] uint64_t find_issued_word(const ChannelLayout& layout) const;
  size_t copy(void* to, uint64_t from, size_t size) const;

  pid_t process_;  // It is 0 where a sandbox may forbid the kernel to copy for us.
};

}  // namespace cudatrace::shim
