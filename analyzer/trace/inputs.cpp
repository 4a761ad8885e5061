#include "analyzer/trace/inputs.h"

#include <sys/stat.h>

#include <cerrno>
#include <cstddef>
#include <fstream>
#include <set>
#include <system_error>

#include "analyzer/support/file.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/walk.h"

namespace cudatrace {
namespace {

// Unbuffered, so that each read sees the file as it is now.
class TraceFile {
 public:
  explicit TraceFile(const std::string& path) {
    stream_.rdbuf()->pubsetbuf(nullptr, 0);
    stream_.open(path, std::ios::binary);
  }

  bool is_open() const { return stream_.is_open(); }

  std::string read(uint64_t offset, uint64_t size) {
    std::string bytes(size, '\0');
    stream_.clear();
    stream_.seekg(static_cast<std::streamoff>(offset));
    stream_.read(bytes.data(), static_cast<std::streamsize>(size));
    bytes.resize(stream_.gcount());
    return bytes;
  }

 private:
  std::ifstream stream_;
};

[[noreturn]] void fail_to_open(const std::string& path) {
  const std::string reason = std::generic_category().message(errno);
  throw InputError("cannot read {}: {}; expected a trace folder, a {} file or a bundle", path, reason,
                   format::kExtension);
}

struct stat status_of(const std::string& path) {
  struct stat status {};
  if (stat(path.c_str(), &status) != 0) fail_to_open(path);
  return status;
}

// A segment that was reused during the copy holds parts of two turns.
void drop_reused_segments(TraceFile& file, std::string& bytes) {
  Damage ignored;
  for (const Block& block : blocks_of(bytes, ignored)) {
    if (block.header.ring == 0) continue;
    const std::string now = file.read(block.offset, sizeof(format::BlockHeader));
    if (now.size() < sizeof(format::BlockHeader)) continue;
    const auto header = read_at<format::BlockHeader>(now, 0);
    if (header.turn != block.header.turn || header.ring != block.header.ring || header.used < block.header.used) {
      std::memset(bytes.data() + block.offset + offsetof(format::BlockHeader, used), 0, sizeof header.used);
    }
  }
}

TraceInput trace_on_disk(const std::string& path) {
  return {.name = path, .read = [path] { return read_trace_file(path); }};
}

// A file with the extension counts even when it is empty or unreadable, so that the report can say so.
bool is_meant_as_trace(const std::string& path) {
  return path.ends_with(format::kExtension) || has_trace_magic(TraceFile(path).read(0, format::kMagic.size()));
}

std::vector<TraceInput> traces_in_folder(const std::string& folder) {
  std::vector<TraceInput> inputs;
  for (const std::string& path : files_under(folder)) {
    if (is_meant_as_trace(path)) inputs.push_back(trace_on_disk(path));
  }
  if (inputs.empty()) {
    throw InputError("{} holds no trace; expected a {} file for each process that used CUDA", folder,
                     format::kExtension);
  }
  return inputs;
}

std::vector<TraceInput> traces_at(const std::string& path) {
  const mode_t mode = status_of(path).st_mode;
  if (S_ISDIR(mode)) return traces_in_folder(path);
  TraceInput input = S_ISREG(mode) ? trace_on_disk(path)
                                   : trace_in_memory(path, std::string(File(path, File::Accept::pipes_too).bytes()));
  input.named = true;
  return {input};
}

}  // namespace

bool is_same_file(const std::string& first, const std::string& second) {
  struct stat one {};
  struct stat other {};
  return stat(first.c_str(), &one) == 0 && stat(second.c_str(), &other) == 0 && one.st_dev == other.st_dev &&
         one.st_ino == other.st_ino;
}

std::string read_trace_file(const std::string& path) {
  TraceFile file(path);
  if (!file.is_open()) fail_to_open(path);
  check_trace_header(file.read(0, sizeof(format::FileHeader)), path);
  const auto size = static_cast<uint64_t>(status_of(path).st_size);
  if (size > kMaxTraceSize) throw InputError("{} is over the limit of {} a trace", path, readable_size(kMaxTraceSize));
  std::string bytes = file.read(0, size);
  check_trace_header(bytes, path);
  drop_reused_segments(file, bytes);
  return bytes;
}

void for_each_trace(const std::vector<TraceInput>& inputs, const std::function<void(const Trace&)>& visit,
                    const std::function<void(std::string_view)>& warn) {
  size_t unreadable = 0;
  for (const TraceInput& input : inputs) {
    std::optional<Trace> trace;
    try {
      trace.emplace(input.name, input.read());
    } catch (const InputError& error) {
      if (input.named || ++unreadable == inputs.size()) throw;
      warn(error.what());
      continue;
    }
    visit(*trace);
    for (const std::string& sentence : trace->describe_damage()) warn(sentence);
  }
}

TraceInput trace_in_memory(std::string name, std::string bytes) {
  return {.name = std::move(name), .read = [kept = std::make_shared<std::string>(std::move(bytes))] { return *kept; }};
}

std::vector<TraceInput> find_traces(const std::vector<std::string>& arguments) {
  std::vector<TraceInput> inputs;
  std::set<std::pair<dev_t, ino_t>> seen;
  for (const std::string& argument : arguments) {
    for (TraceInput& input : traces_at(argument)) {
      const struct stat status = status_of(input.name);
      if (seen.emplace(status.st_dev, status.st_ino).second) inputs.push_back(std::move(input));
    }
  }
  return inputs;
}

}  // namespace cudatrace
