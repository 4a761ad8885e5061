#include "shim/writer/cap.h"

#include <algorithm>
#include <utility>

#include "shim/base/memory.h"
#include "shim/writer/other_trace.h"
#include "shim/writer/settings.h"

namespace cudatrace::shim {
namespace {

constexpr uint64_t kDefaultCap = 1024 * MiB;
constexpr size_t kMostEndedTraces = 1 << 16;

struct EndedTrace {
  bool has_failed = false;
  bool is_rank = false;
  bool is_of_own_run = false;
  uint64_t end_ns = 0;
  uint64_t size = 0;
  Text<192> name;
};

uint64_t bytes_in_folder(const TraceFolder& folder, bool with_bundles) {
  const File listed(folder.path.c_str(), O_RDONLY | O_DIRECTORY);
  uint64_t bytes = 0;
  listed.for_each_entry([&](const char* name) {
    struct stat status {};
    const std::string_view text = name;
    const bool counts = text.ends_with(format::kExtension) ||
                        (with_bundles && text.starts_with("cudatrace-") && text.ends_with(".zip"));
    if (counts && fstatat(listed.descriptor(), name, &status, AT_SYMLINK_NOFOLLOW) == 0) bytes += status.st_size;
  });
  return bytes;
}

// A trace that someone has renamed is one that they want to keep.
bool has_its_first_name(std::string_view name, const OtherTrace& trace) {
  take(name, '.');
  take(name, '.');
  if (take(name, '.') != (Text<16>() << trace.process.pid).view()) return false;
  const std::string_view count = take(name, '.');
  return count.find_first_not_of("0123456789") == std::string_view::npos && name == format::kExtension + 1;
}

// The traces that may be deleted, in the order in which to do so.
class EndedTraces : Pinned {
 public:
  explicit EndedTraces(const TraceFolder& folder) : folder_(folder) {
    File(folder.path.c_str(), O_RDONLY | O_DIRECTORY).for_each_entry([&](const char* name) { consider(name); });
    std::ranges::sort(all(), {}, [](const EndedTrace& trace) { return std::pair(trace.has_failed, trace.end_ns); });
  }

  [[nodiscard]] std::span<EndedTrace> all() const { return {reinterpret_cast<EndedTrace*>(scratch_.data()), count_}; }

  // It frees a little more than it must, so that the next growth need not read every trace again.
  template <class Spares>
  bool delete_down_to(uint64_t cap, uint64_t total, Spares spares) const {
    for (const EndedTrace& trace : all()) {
      if (total <= cap - cap / 64) break;
      if (spares(trace) || (unlink(path_of(trace.name.view()).c_str()) != 0 && errno != ENOENT)) continue;
      if (trace.has_failed)
        say({"the folder is full, so the trace of an earlier failure is deleted: ", trace.name.view()});
      total -= std::min(total, trace.size);
    }
    return total <= cap;
  }

 private:
  [[nodiscard]] Path path_of(std::string_view name) const {
    Path path = folder_.path;
    path << name;
    return path;
  }

  void consider(std::string_view name) {
    if (!name.ends_with(format::kExtension) || (count_ + 1) * sizeof(EndedTrace) > scratch_.size()) return;
    const File file(path_of(name).c_str(), O_RDONLY | O_NOFOLLOW);
    const OtherTrace trace(file);
    if (!trace || !has_its_first_name(name, trace) || !trace.writer_is_gone(folder_.is_local)) return;
    auto* ended = new (all().data() + count_)
        EndedTrace{(trace.status.flags & format::Status::kClean) == 0, trace.process.world_size > 1,
                   trace.run.view() == folder_.own_run, trace.end_ns(), static_cast<uint64_t>(file.status().st_size)};
    if (!(ended->name << name).full()) ++count_;
  }

  const TraceFolder& folder_;
  Scratch scratch_{kMostEndedTraces * sizeof(EndedTrace)};
  size_t count_ = 0;
};

}  // namespace

// Routine records stop early, so that the processes which fill the folder still have room for their failures.
bool make_room(const TraceFolder& folder, Worth worth) {
  const uint64_t limit = settings().folder_limit;
  const uint64_t cap = worth == Worth::routine ? limit - std::min(limit / 4, 16 * MiB) : limit;
  const uint64_t total = bytes_in_folder(folder, true);
  const auto spares = [&](const EndedTrace& trace) { return trace.has_failed && worth == Worth::routine; };
  return total <= cap || EndedTraces(folder).delete_down_to(cap, total, spares);
}

void apply_default_cap(const TraceFolder& folder) {
  constexpr uint64_t kOneJob = 600 * kSecond;
  const uint64_t total = bytes_in_folder(folder, false);
  if (total <= kDefaultCap) return;
  const EndedTraces ended(folder);
  if (ended.all().empty()) return;
  const EndedTrace& latest = ended.all().back();
  ended.delete_down_to(kDefaultCap, total, [&](const EndedTrace& trace) {
    if (!trace.has_failed) return trace.is_of_own_run && trace.end_ns + kOneJob > now(CLOCK_REALTIME);
    return &trace == &latest || (trace.is_rank && trace.end_ns + kOneJob > latest.end_ns);
  });
}

}  // namespace cudatrace::shim
