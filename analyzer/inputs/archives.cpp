#include "analyzer/inputs/archives.h"

#include <zstd.h>

#include "analyzer/support/archive.h"
#include "analyzer/support/text.h"
#include "analyzer/trace/trace.h"

namespace cudatrace {
namespace {

void charge_held(uint64_t& held, uint64_t size) {
  held += size;
  if (held > kMaxHeldBytes) {
    throw InputError("its traces need over the limit of {} of memory; unpack it first", readable_size(kMaxHeldBytes));
  }
}

class ArchiveSearch {
 public:
  std::vector<TraceInput> search(const std::string& name, Bytes bytes) {
    Level level;
    try {
      visit_archive(bytes, budget_, [&](ArchiveMember& member) { see(name + "/" + member.name(), member, level); });
    } catch (const InputError& error) {
      throw InputError("cannot open {}: {}", name, error.what());
    }
    for (TraceInput& input : level.traces) {
      const auto* manifest = find_id(level.manifests, std::string(folder_of(input.name)));
      if (manifest != nullptr) set_bundle(input, *manifest);
    }
    std::ranges::stable_sort(level.traces, {}, &TraceInput::name);
    std::ranges::move(level.nested, std::back_inserter(level.traces));
    for (TraceInput& input : level.traces) ++input.nesting;
    return std::move(level.traces);
  }

 private:
  struct Level {
    std::vector<TraceInput> traces;
    std::vector<TraceInput> nested;
    std::map<std::string, std::shared_ptr<const Manifest>> manifests;  // by folder
  };

  void see(const std::string& name, ArchiveMember& member, Level& level) {
    const InputKind kind = kind_of_input(name, member.head(kArchiveProbeSize));
    if (kind == InputKind::archive) {
      see_archive(name, member.bytes(), level);
    } else if (kind == InputKind::trace) {
      level.traces.push_back(held_trace(name, member.bytes(), held_));
    } else if (base_name(name) == kManifestName) {
      const Bytes json = member.head(kMaxManifestSize + 1);
      if (auto manifest = read_manifest(json, kManifestName)) {
        charge_held(held_, json.size());
        level.manifests[std::string(folder_of(name))] = std::make_shared<const Manifest>(std::move(*manifest));
      }
    }
  }

  void see_archive(const std::string& name, Bytes bytes, Level& level) {
    try {
      std::ranges::move(search(name, bytes), std::back_inserter(level.nested));
    } catch (const InputError& error) {
      level.nested.push_back(unreadable_trace(name, error));
      level.nested.back().nesting = 1;
    }
  }

  ArchiveBudget budget_{.limits = {.member_size = kMaxTraceSize}};
  uint64_t held_ = 0;
};

}  // namespace

InputKind kind_of_input(std::string_view name, Bytes head) {
  if (has_trace_magic(head)) return InputKind::trace;
  if (base_name(name).starts_with("._")) return InputKind::other;  // macOS keeps a file's attributes in such a twin
  if (looks_like_archive(head) || name.ends_with(".zip")) return InputKind::archive;
  return name.ends_with(format::kExtension) ? InputKind::trace : InputKind::other;
}

std::vector<TraceInput> traces_in_archive(const std::string& path, Bytes bytes) {
  std::vector<TraceInput> inputs = ArchiveSearch().search(path, bytes);
  if (inputs.empty()) {
    throw InputError("{} holds no trace; expected a bundle, or an archive with {} files", path, format::kExtension);
  }
  for (TraceInput& input : inputs) input.file = path;
  return inputs;
}

TraceInput held_trace(std::string name, Bytes bytes, uint64_t& held) {
  const auto packed = std::make_shared<std::string>(ZSTD_compressBound(bytes.size()), '\0');
  const size_t size = ZSTD_compress(packed->data(), packed->size(), bytes.data(), bytes.size(), 1);
  if (ZSTD_isError(size) != 0) throw std::bad_alloc();
  packed->resize(size);
  packed->shrink_to_fit();
  charge_held(held, size);
  const auto unpack = [packed, plain_size = bytes.size()] {
    std::string plain(plain_size, '\0');
    if (ZSTD_decompress(plain.data(), plain_size, packed->data(), packed->size()) != plain_size) throw std::bad_alloc();
    return plain;
  };
  return {.name = std::move(name), .read = unpack};
}

TraceInput unreadable_trace(std::string name, const InputError& error) {
  return {.name = std::move(name), .read = [error]() -> std::string { throw InputError(error); }};
}

void set_bundle(TraceInput& input, const std::shared_ptr<const Manifest>& manifest) {
  input.bundle = manifest;
  input.symbols = {manifest, &manifest->symbols};
}

}  // namespace cudatrace
