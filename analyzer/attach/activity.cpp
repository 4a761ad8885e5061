#include "analyzer/attach/activity.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <atomic>

#include "analyzer/run/processes.h"
#include "analyzer/support/error.h"
#include "analyzer/support/file.h"
#include "analyzer/support/saturating.h"
#include "analyzer/trace/entries.h"
#include "analyzer/trace/walk.h"
#include "shim/format/ending.h"

namespace cudatrace {

Activity activity_in(const std::string& trace) try {
  const File file(trace);
  check_trace_header(file.bytes(), trace);
  Activity activity;
  Time seen = monotonic_time();
  Time oldest = seen;
  const auto note = [&](const Record& record) {
    if (record.type == format::RecordType::status) {
      const auto status = record.as<format::Status>();
      // A buffered trace shows the calls as they were when it was copied.
      if (status.copied != 0) seen = status.copied;
      activity.is_ending = activity.is_ending || status.exit_began != 0;
    } else if (record.type == format::RecordType::process) {
      activity.last_call = std::max(activity.last_call, record.as<format::Process>().time);
    } else if (record.type == format::Raised::kType) {
      activity.is_ending = activity.is_ending || record.as<format::Raised>().scope == format::Raised::Scope::process;
    } else if (record.type == format::RecordType::thread) {
      const ThreadRecord thread{record.as<format::Thread>()};
      for (const Time start : record.items.words(ItemType::words, 1).all()) {
        activity.last_call = std::max(activity.last_call, start);
      }
      for (const format::PendingCall& call : thread.pending()) {
        activity.last_call = std::max(activity.last_call, call.start);
        if (call.start != 0 && thread.thread != 0) oldest = std::min(oldest, call.start);
      }
    }
  };
  Damage damage;
  for (const Block& block : blocks_of(file.bytes(), damage)) {
    std::atomic_thread_fence(std::memory_order_acquire);  // The mapped records are loaded after their block's `used`.
    if (block.header.ring == 0) walk_block(block, damage, note);
  }
  activity.longest_wait = excess(seen, oldest);
  return activity;
} catch (const InputError&) {
  return {};
}

bool has_faulted(const std::string& trace) {
  struct {
    format::FileHeader file;
    format::BlockHeader block;
    format::RecordHeader record;
    format::Status status;
  } start;
  const Descriptor file(open(trace.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  return pread(file.number(), &start, sizeof start, 0) == sizeof start &&
         start.record.type == format::RecordType::status && (start.status.flags & format::Status::kFaulted) != 0;
}

}  // namespace cudatrace
