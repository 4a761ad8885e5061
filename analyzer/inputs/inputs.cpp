#include "analyzer/inputs/inputs.h"

#include <sys/stat.h>
#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <cstddef>
#include <filesystem>
#include <set>
#include <system_error>

#include "analyzer/coredump/own_dump.h"
#include "analyzer/inputs/archives.h"
#include "analyzer/support/arch/memory_order.h"
#include "analyzer/support/archive.h"
#include "analyzer/support/file.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/live_file.h"
#include "analyzer/trace/walk.h"

namespace cudatrace {
namespace {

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

using FileIdentity = std::pair<dev_t, ino_t>;

FileIdentity identity_of_file(const std::string& path) {
  const struct stat status = status_of(path);
  return {status.st_dev, status.st_ino};
}

InputKind kind_of_file(const std::string& path) {
  return kind_of_input(path, read_part(open_to_read(path), 0, kArchiveProbeSize));
}

// A bundle may have been unzipped.
std::shared_ptr<const Manifest> manifest_beside(const std::string& path) {
  const std::string name = std::string(folder_of(path)).append(kManifestName);
  std::error_code missing;
  if (!std::filesystem::is_regular_file(name, missing) || access(name.c_str(), R_OK) != 0) return nullptr;
  std::optional<Manifest> manifest = read_manifest(File(name).bytes(), name);
  return manifest ? std::make_shared<const Manifest>(std::move(*manifest)) : nullptr;
}

TraceInput trace_on_disk(const std::string& path, const std::shared_ptr<const Manifest>& manifest) {
  // A trace is read several times, and its core dump, which may be large, only at the first.
  const auto read = [path, conclusion = std::make_shared<std::optional<std::string>>()] {
    std::string bytes = read_trace_file(path);
    if (!*conclusion) *conclusion = core_dump_block(bytes, path);
    return std::move(bytes) + **conclusion;
  };
  TraceInput input{.name = path, .read = read, .file = path};
  if (manifest) set_bundle(input, manifest);
  return input;
}

// `run` leaves a bundle beside its traces, so an archive of that folder holds the job twice. The whole traces are
// kept, and take the symbols from the bundle, since the binaries are not at hand.
void keep_outermost(std::vector<TraceInput>& inputs) {
  const int outermost = std::ranges::min_element(inputs, {}, &TraceInput::nesting)->nesting;
  const auto lent = std::make_shared<std::vector<ResolvedBinary>>();
  std::set<const Manifest*> lenders;
  for (TraceInput& input : inputs) {
    if (input.nesting != outermost && input.bundle && lenders.insert(input.bundle.get()).second) {
      lent->insert(lent->end(), input.symbols->begin(), input.symbols->end());
    }
    if (!input.symbols) input.symbols = lent;
  }
  std::erase_if(inputs, [&](const TraceInput& input) { return input.nesting != outermost; });
}

std::vector<TraceInput> traces_in_folder(const std::string& folder) {
  FolderContents contents = list_traces_at(folder);
  std::vector<TraceInput> inputs = std::move(contents.traces);
  if (!inputs.empty()) contents.archives.clear();
  for (const std::string& archive : contents.archives) {
    try {
      std::ranges::move(traces_in_file(archive), std::back_inserter(inputs));
    } catch (const InputError& error) {
      inputs.push_back(unreadable_trace(archive, error));
      inputs.back().file = archive;
      inputs.back().nesting = ArchiveLimits().nesting;
    }
  }
  if (inputs.empty() && contents.unlisted.empty()) {
    throw InputError("{} holds no trace; expected a {} file for each process that used CUDA", folder,
                     format::kExtension);
  }
  if (inputs.empty()) throw InputError(contents.unlisted.front().second);
  keep_outermost(inputs);
  for (const auto& [path, error] : contents.unlisted) inputs.emplace_back(unreadable_trace(path, error)).file = folder;
  return inputs;
}

bool leads_through_file(const std::string& path) {
  return contains(path, "/") && access(path.c_str(), F_OK) != 0 && errno == ENOTDIR;
}

// A report names a trace in an archive as ARCHIVE/MEMBER, so the commands that it suggests must work with that.
std::vector<TraceInput> member_at(const std::string& path) {
  std::string archive = path;
  while (leads_through_file(archive)) archive.resize(archive.rfind('/'));
  std::vector<TraceInput> inputs = traces_in_file(archive);
  std::erase_if(inputs, [&](const TraceInput& input) { return input.name != path; });
  if (inputs.empty()) throw InputError("{} holds no trace named {}", archive, path.substr(archive.size()));
  inputs.front().named = true;
  return inputs;
}

std::vector<TraceInput> traces_at(const std::string& path) {
  if (leads_through_file(path)) return member_at(path);
  std::vector<TraceInput> inputs = is_folder(path) ? traces_in_folder(path) : traces_in_file(path);
  if (!is_folder(path)) keep_outermost(inputs);
  // Whoever made a bundle has already chosen its runs.
  const bool is_one_bundle = std::ranges::all_of(inputs, [&](const TraceInput& input) {
    return input.bundle && input.bundle == inputs.front().bundle && input.nesting != 0;
  });
  for (TraceInput& input : inputs) input.named = input.named || is_one_bundle;
  return inputs;
}

// The shim stores a block's `used` after its records, but one copy of both may have loaded the records first. The
// second fence keeps these loads ahead of those that check each segment's turn.
void read_records_again(const Descriptor& file, uint64_t start, std::string& bytes) {
  std::atomic_thread_fence(std::memory_order_acquire);
  Damage ignored;
  for (const Block& block : blocks_of(bytes, ignored)) {
    const uint64_t offset = block.offset + sizeof(format::BlockHeader);
    std::ranges::copy(read_part(file, start + offset, block.records.size()), bytes.data() + offset);
  }
  std::atomic_thread_fence(std::memory_order_acquire);
}

}  // namespace

FolderContents list_traces_at(const std::string& path) {
  const mode_t mode = status_of(path).st_mode;
  if (!S_ISDIR(mode) && (!S_ISREG(mode) || kind_of_file(path) != InputKind::trace)) return {.archives = {path}};
  FolderContents contents;
  const auto note_unlisted = [&](const std::string& folder, const InputError& error) {
    contents.unlisted.emplace_back(folder, error);
  };
  std::map<std::string, std::shared_ptr<const Manifest>> manifests;
  for (const std::string& file : S_ISDIR(mode) ? files_under(path, note_unlisted) : std::vector{path}) {
    const InputKind kind = kind_of_file(file);
    if (kind == InputKind::archive) {
      contents.archives.push_back(file);
    } else if (kind == InputKind::trace) {
      try {
        const std::string parent(folder_of(file));
        if (!manifests.contains(parent)) manifests.emplace(parent, manifest_beside(file));
        contents.traces.push_back(trace_on_disk(file, manifests[parent]));
      } catch (const InputError& error) {
        contents.traces.emplace_back(unreadable_trace(file, error)).file = file;
      }
    }
  }
  return contents;
}

std::vector<TraceInput> traces_in_file(const std::string& path) {
  TraceInput input;
  if (S_ISREG(status_of(path).st_mode) && kind_of_file(path) != InputKind::archive) {
    input = trace_on_disk(path, manifest_beside(path));
  } else {
    const File file(path, File::Accept::pipes_too);
    if (!has_trace_magic(file.bytes()) && looks_like_archive(file.bytes()))
      return traces_in_archive(path, file.bytes());
    input = trace_in_memory(path, std::string(file.bytes()));
  }
  input.named = true;
  input.file = path;
  return {input};
}

void refuse_to_overwrite(const std::vector<TraceInput>& inputs, const std::string& output) {
  for (const TraceInput& input : inputs) {
    if (std::error_code missing; std::filesystem::equivalent(input.file, output, missing)) {
      throw InputError("-o {} would overwrite a trace; name another file", output);
    }
  }
}

void drop_reused_segments(std::string& bytes, const std::function<std::string(uint64_t offset)>& read_header_again) {
  Damage ignored;
  for (const Block& block : blocks_of(bytes, ignored)) {
    if (block.header.ring == 0) continue;
    const std::string now = read_header_again(block.offset);
    if (now.size() < sizeof(format::BlockHeader)) continue;
    const auto header = read_at<format::BlockHeader>(now, 0);
    if (header.turn != block.header.turn || header.ring != block.header.ring || header.used < block.header.used) {
      std::memset(bytes.data() + block.offset + offsetof(format::BlockHeader, used), 0, sizeof header.used);
    }
  }
}

std::string read_trace_file(const std::string& path) {
  return read_latest(path, [](const std::string& name, uint64_t start) {
    const Descriptor file = open_to_read(name);
    if (file.number() < 0) fail_to_open(name);
    check_trace_header(read_part(file, start, sizeof(format::FileHeader)), name);
    const auto size = static_cast<uint64_t>(status_of(name).st_size);
    if (size > kMaxTraceSize + start)
      throw InputError("{} is over the limit of {} a trace", name, readable_size(kMaxTraceSize));
    std::string bytes = read_part(file, start, size);
    check_trace_header(bytes, name);
    if (!kLoadsStayInOrder) read_records_again(file, start, bytes);
    drop_reused_segments(bytes,
                         [&](uint64_t offset) { return read_part(file, start + offset, sizeof(format::BlockHeader)); });
    return bytes;
  });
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
  std::map<FileIdentity, const std::string*> first_named_by;
  for (const std::string& argument : arguments) {
    for (TraceInput& input : traces_at(argument)) {
      const auto entry = first_named_by.try_emplace(identity_of_file(input.file), &argument).first;
      if (entry->second == &argument) inputs.push_back(std::move(input));
    }
  }
  return inputs;
}

}  // namespace cudatrace
