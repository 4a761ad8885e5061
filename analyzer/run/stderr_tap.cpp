#include "analyzer/run/stderr_tap.h"

#include <fcntl.h>
#include <linux/magic.h>
#include <poll.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include "analyzer/run/helper.h"
#include "analyzer/run/log_writers.h"
#include "analyzer/run/stderr_relay.h"

namespace cudatrace {
namespace {

off_t size_of_stderr() {
  struct stat status {};
  return fstat(STDERR_FILENO, &status) == 0 ? status.st_size : 0;
}

class FileTap : public StderrTap {
 public:
  explicit FileTap(const std::string& run) : writers_("CUDATRACE_RUN=" + run) {}

  KeptOutput finish() override {
    const off_t end = size_of_stderr();
    const off_t start = start_ <= end ? start_ : 0;  // The log may have been truncated meanwhile.
    KeptOutput kept = read_back(start, end);
    if (start == end || writers_.was_only_the_program(end - start)) return kept;
    // If the program failed a device assertion and the log reports only one, that one is the program's.
    const bool has_one_assertion = std::ranges::count(kept.assertions, '\n') == 1;
    return {.unattributed_assertion = has_one_assertion ? kept.assertions : ""};
  }

 private:
  static KeptOutput read_back(off_t start, off_t end) {
    constexpr off_t kMostBytesSearched = off_t{256} << 20;
    constexpr off_t kBlockSize = 65536;
    // The inherited descriptor cannot read, and its position belongs to the program's children.
    const Descriptor file(::open("/proc/self/fd/2", O_RDONLY | O_CLOEXEC));
    OutputKeeper keeper;
    std::string block(kBlockSize, '\0');
    for (off_t at = std::max(start, end - kMostBytesSearched); at < end;) {
      const ssize_t count = pread(file.number(), block.data(), std::min(kBlockSize, end - at), at);
      if (count <= 0) break;
      keeper.add(Bytes(block).substr(0, count));
      at += count;
    }
    return keeper.kept();
  }

  LogWriters writers_;  // It comes first, so that it sees whoever writes after start_.
  off_t start_ = size_of_stderr();
};

// The program gets a pipe of its own, so another job that writes to the real one adds nothing to what is kept.
class PipeTap : public StderrTap {
 public:
  PipeTap() {
    // Every descriptor that writes to this pipe, such as stdout after 2>&1, must take the same way to keep its order.
    for (const int descriptor : open_descriptors()) {
      if (writes_to_stderr(descriptor)) diverted_.push_back(descriptor);
    }
    std::array<int, 2> ends{};
    if (pipe2(ends.data(), O_CLOEXEC) != 0) return;
    const Descriptor source(ends[0]);
    entrance_ = Descriptor(ends[1]);
    fcntl(entrance_.number(), F_SETFL, fcntl(STDERR_FILENO, F_GETFL) & O_NONBLOCK);
    // A user who has many pipes gets only small ones, and the program is then better off with the real one.
    const int size = fcntl(STDERR_FILENO, F_GETPIPE_SZ);
    if (size > 0 && fcntl(entrance_.number(), F_SETPIPE_SZ, size) < size) return;
    relay_.emplace(source.number());
  }

  void connect_program() const override {
    if (!relay_ || !relay_->has_started()) return;
    for (const int descriptor : diverted_) dup2(entrance_.number(), descriptor);
  }

  KeptOutput finish() override {
    entrance_ = {};
    return (relay_ ? *relay_ : relay_.emplace(-1)).finish();
  }

 private:
  std::vector<int> diverted_;
  Descriptor entrance_;  // the end that the program writes to
  std::optional<StderrRelay> relay_;
};

// Only the report goes through a relay, since there may be no room left for it.
class ReportOnlyTap : public StderrTap {
 public:
  KeptOutput finish() override { return relay_.emplace(-1).finish(); }

 private:
  std::optional<StderrRelay> relay_;
};

// A named pipe can lose its reader and get another, one in packet mode keeps the bounds of writes, and one without a
// reader fails the very first write. A stand-in would do none of that.
bool can_stand_in_for_pipe() {
  struct statfs system {};
  pollfd no_reader{.fd = STDERR_FILENO};
  return fstatfs(STDERR_FILENO, &system) == 0 && system.f_type == PIPEFS_MAGIC &&
         (fcntl(STDERR_FILENO, F_GETFL) & O_DIRECT) == 0 && poll(&no_reader, 1, 0) == 0;
}

}  // namespace

std::unique_ptr<StderrTap> StderrTap::open(const std::string& run) {
  struct stat status {};
  if (fstat(STDERR_FILENO, &status) == 0 && S_ISREG(status.st_mode)) return std::make_unique<FileTap>(run);
  if (S_ISFIFO(status.st_mode) && can_stand_in_for_pipe()) return std::make_unique<PipeTap>();
  if (S_ISFIFO(status.st_mode) || S_ISSOCK(status.st_mode)) return std::make_unique<ReportOnlyTap>();
  return std::make_unique<StderrTap>();
}

}  // namespace cudatrace
