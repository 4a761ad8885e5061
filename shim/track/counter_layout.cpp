#include "shim/track/counter_layout.h"

#include <sys/prctl.h>
#include <sys/uio.h>

#include <algorithm>

#include "shim/base/memory.h"

namespace cudatrace::shim {
namespace {

// How far into each structure the search goes, in words.
constexpr size_t kContextWords = 64;
constexpr size_t kManagerWords = 96;
constexpr size_t kStreamWords = 64;
constexpr size_t kSlotWords = 25;
constexpr size_t kWordsBeforeIssued = 128;
constexpr uint64_t kLargestChannel = 64 * KiB;

// Positions that were the same in every driver that was measured, in words.
constexpr size_t kManagerContext = 1;
constexpr size_t kIssuedRecord = 3;  // after the issued word, which itself follows a pointer to the manager
constexpr size_t kRecordAddress = 1;
constexpr size_t kSlotRecord = 3;
constexpr size_t kSlotQueue = 5;

constexpr uint32_t kLongestQueue = 1 << 20;

bool may_be_pointer(uint64_t value) { return value >= 64 * KiB && value < arch::kEndOfAddresses && value % 8 == 0; }

}  // namespace

std::optional<uint32_t> ChannelLayout::index_of(uint64_t channel) const {
  const uint64_t offset = channel - first_channel;
  if (offset >= uint64_t{count} * stride || offset % stride != 0) return std::nullopt;
  return static_cast<uint32_t>(offset / stride);
}

DriverMemory::DriverMemory() : process_(prctl(PR_GET_SECCOMP) == 0 ? getpid() : 0) {}

// A filter may kill the process for a call that reads processes. Under one the pages are probed first, which is enough
// while the caller keeps contexts from ending.
size_t DriverMemory::copy(void* to, uint64_t from, size_t size) const {
  if (!may_be_pointer(from)) return 0;
  if (process_ == 0) {
    size = readable_length(from, size);
    copy_bytes(to, pointer<const void>(from), size);
    return size;
  }
  // The kernel need not return a part of one range, so the range is split where its second page begins.
  const size_t head = std::min<size_t>(size, page_of(from) + page_size() - from);
  const iovec local{to, size};
  const std::array<iovec, 2> remote = {{{pointer<void>(from), head}, {pointer<void>(from + head), size - head}}};
  return static_cast<size_t>(std::max(syscall(SYS_process_vm_readv, process_, &local, 1, remote.data(), 2, 0), 0L));
}

template <size_t Count>
std::array<uint64_t, Count> DriverMemory::words_at(uint64_t where) const {
  std::array<uint64_t, Count> words{};
  copy(words.data(), where, sizeof words);
  return words;
}

uint64_t DriverMemory::word_at(uint64_t where) const { return words_at<1>(where)[0]; }

// What the GPU last wrote to the place that a record names.
std::optional<uint64_t> DriverMemory::gpu_word(uint64_t record) const {
  uint64_t value = 0;
  if (copy(&value, words_at<2>(record)[kRecordAddress], sizeof value) != sizeof value) return std::nullopt;
  return value;
}

// The count is read first, so that it cannot have passed the number.
std::optional<ChannelReading> DriverMemory::read_channel(const ChannelLayout& layout, uint32_t channel) const {
  const uint64_t issued = layout.issued_word(channel);
  const std::optional<uint64_t> begun = gpu_word(word_at(issued + 8 * kIssuedRecord));
  arch::order_loads();  // What was issued is read later, so it is never less than what has begun.
  const auto words = words_at<2>(issued - 8);
  if (!begun || words[0] != layout.manager) return std::nullopt;
  return ChannelReading{static_cast<uint32_t>(*begun), static_cast<uint32_t>(words[1])};
}

uint64_t DriverMemory::find_issued_word(const ChannelLayout& layout) const {
  ChannelLayout guess = layout;
  int tries = 8;
  for (uint64_t at = layout.first_channel; at < layout.first_channel + kLargestChannel; at += 8 * kStreamWords) {
    const auto words = words_at<kStreamWords>(at);
    for (size_t i = 0; i < words.size(); ++i) {
      guess.first_issued = at + 8 * (i + 1);
      if (words[i] != layout.manager || guess.first_issued == layout.first_channel + 8) continue;
      const std::optional<ChannelReading> reading = read_channel(guess, 0);
      if (reading && reading->issued - reading->begun < kLongestQueue) return guess.first_issued;
      if (--tries == 0) return 0;
    }
  }
  return 0;
}

// The channels for kernels come first in the manager's list, and are one array. Those for copies lie elsewhere.
std::optional<ChannelLayout> DriverMemory::find_channels(uint64_t context) const {
  const auto fields = words_at<kContextWords>(context);
  int tries = 4;
  for (const auto* manager = fields.begin(); manager != fields.end() && tries > 0; ++manager) {
    if (words_at<2>(*manager)[kManagerContext] != context) continue;
    --tries;
    const auto list = words_at<kManagerWords>(*manager);
    const auto* first = std::ranges::find_if(list, [&](uint64_t entry) { return word_at(entry) == *manager; });
    if (list.end() - first < 2) continue;
    ChannelLayout layout{.manager_field = context + 8 * static_cast<uint64_t>(manager - fields.begin()),
                         .manager = *manager,
                         .channel_field = *manager + 8 * static_cast<uint64_t>(first - list.begin()),
                         .first_channel = *first,
                         .stride = static_cast<uint32_t>(std::min(first[1] - first[0], kLargestChannel))};
    layout.first_issued = find_issued_word(layout);
    if (layout.first_issued == 0 || layout.first_issued - *first >= layout.stride) continue;
    const auto most = std::min<uint64_t>(list.end() - first, format::LaunchCounter::kMostChannels);
    while (layout.count < most && first[layout.count] == *first + uint64_t{layout.count} * layout.stride &&
           read_channel(layout, layout.count)) {
      ++layout.count;
    }
    if (layout.count != 0) return layout;
  }
  return std::nullopt;
}

bool DriverMemory::is_in_use(const ChannelLayout& layout) const {
  return word_at(layout.manager_field) == layout.manager && word_at(layout.channel_field) == layout.first_channel;
}

std::optional<SlotLayout> DriverMemory::find_slots(const ChannelLayout& layout, uint64_t queue) const {
  SlotLayout found{.queue = queue};
  for (const uint64_t field : words_at<kStreamWords>(queue)) {
    const auto slot = words_at<kSlotWords>(field);
    if (field == 0 || slot[kSlotQueue] != queue || slot[kSlotRecord] == 0) continue;
    if (found.count == found.slots.size()) return std::nullopt;
    found.slots[found.count++] = field;
    const auto* channel = std::ranges::find_if(slot, [&](uint64_t it) { return layout.index_of(it).has_value(); });
    if (channel != slot.end()) found.channel_offset = static_cast<uint32_t>(8 * (channel - slot.begin()));
  }
  return found.channel_offset != 0 ? std::optional(found) : std::nullopt;
}

uint64_t DriverMemory::find_queue(const ChannelLayout& layout, format::Ticket ticket) const {
  const uint32_t channel = ticket.channel;
  const uint64_t context = words_at<2>(layout.manager)[kManagerContext];
  int tries = 4;
  for (const uint64_t field : words_at<kWordsBeforeIssued>(layout.issued_word(channel) - 8 * kWordsBeforeIssued)) {
    if (field == layout.manager || std::ranges::count(words_at<4>(field), context) == 0) continue;
    const std::optional<SlotLayout> slots = find_slots(layout, field);
    for (uint32_t i = 0; slots && i < slots->count; ++i) {
      const std::optional<SlotReading> slot = read_slot(layout, *slots, i);
      if (slot && slot->channel == channel && ticket.covers(slot->number)) return field;
    }
    if (--tries == 0) break;
  }
  return 0;
}

uint32_t DriverMemory::find_last_user(const ChannelLayout& layout, uint32_t channel, uint64_t queue) const {
  const auto words = words_at<kWordsBeforeIssued>(layout.issued_word(channel) - 8 * kWordsBeforeIssued);
  const auto distance = static_cast<uint32_t>(8 * (words.end() - std::ranges::find(words, queue)));
  const bool is_in_channel = distance < layout.first_issued - layout.first_channel;
  return is_in_channel && may_be_pointer(queue) && std::ranges::count(words, queue) == 1 ? distance : 0;
}

std::optional<SlotReading> DriverMemory::read_slot(const ChannelLayout& layout, const SlotLayout& slots,
                                                   uint32_t slot) const {
  const auto words = words_at<kSlotWords + 1>(slots.slots[slot]);
  const std::optional<uint64_t> word = words[kSlotQueue] == slots.queue ? gpu_word(words[kSlotRecord]) : std::nullopt;
  if (!word) return std::nullopt;
  const size_t at = slots.channel_offset / 8;
  return SlotReading{layout.index_of(words[at]), static_cast<uint32_t>(words[at + 1]),
                     static_cast<uint32_t>(*word >> 32)};
}

}  // namespace cudatrace::shim
