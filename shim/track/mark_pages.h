// The pinned memory that the GPU writes progress marks to, and the copying of those marks into the trace.
#pragma once

#include <array>
#include <atomic>
#include <span>

#include "shim/base/guest.h"
#include "shim/format/marks.h"

namespace cudatrace::shim {

struct MarkPage;

// A lane belongs to one Thread for good, so placing a mark takes no lock.
struct Lane {
  MarkPage* mark_page = nullptr;
  format::Lane* record = nullptr;
  uint32_t* word = nullptr;  // The GPU stores the low half of each mark's number here.
  Lane* next_on_mark_page = nullptr;
  Lane* next_of_thread = nullptr;

  // What the lane serves now. It passes to another stream only once the GPU has reached all its marks.
  uint64_t stream = 0;
  uint32_t thread = 0;
  uint32_t streams_destroyed = 0;
  bool is_refused = false;

  [[nodiscard]] uint64_t placed() const { return shared(record->placed).load(); }
  [[nodiscard]] uint64_t reached() const;
  [[nodiscard]] bool is_idle() const { return reached() == placed(); }
};

// The words of one context. They are the shim's own pages, which it registers with the driver and never unmaps, so
// they can be read whatever becomes of the context.
struct MarkPage {
  uint64_t context = 0;
  std::span<uint32_t> words;  // This is empty when the driver refused to pin them.
  uint64_t device_address = 0;
  std::atomic<size_t> words_taken = 0;
  std::atomic<Lane*> lanes = nullptr;
  std::atomic<bool> is_live = true;

  // Words that nothing has used before, or null.
  uint32_t* take_words(size_t count);
  [[nodiscard]] uint64_t address_on_gpu(const uint32_t* word) const {
    return device_address + address(word) - address(words.data());
  }
};

// Gives the current context a page, unless it has one. Pinning memory may wait for running kernels, and one of those
// may be waiting for the program, so this comes before the context's first launch.
void open_mark_page(uint64_t context);

// Null when that context has no page, or the driver refused it.
MarkPage* mark_page_of(uint64_t context);

// Null when there is no room.
Lane* add_lane(MarkPage& mark_page);

// Gives up the pages that the driver no longer knows. It is called whenever a context begins or ends.
void review_mark_pages();

// Copies how far the GPU has come into the trace.
void read_marks();

// Has the marks read ten times a second until all are reached, since a process that hangs or is killed makes no call
// after which they could be read.
void watch_marks();

// Whether a mark is the first in its lane that the GPU has not reached.
bool is_next_to_be_reached(const format::Mark& mark);

}  // namespace cudatrace::shim
