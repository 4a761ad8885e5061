// Inputs for the image tests: files that nvcc built, and fatbins and archives that are put together here.
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "analyzer/image/fatbin.h"
#include "analyzer/support/file.h"

namespace cudatrace {

inline std::string fixture_path(const std::string& name) { return IMAGE_FIXTURES "/" + name; }
inline std::string fixture(const std::string& name) { return std::string(File(fixture_path(name)).bytes()); }

template <class T>
std::string patched(std::string bytes, size_t offset, T value) {
  bytes.replace(offset, sizeof value, reinterpret_cast<const char*>(&value), sizeof value);
  return bytes;
}

struct SampleEntry {
  uint32_t sm = 90;
  uint16_t kind = 2;
  Version version = {1, 7};
  uint64_t flags = 0;
  std::string payload;
  uint64_t unpacked_size = 0;
};

inline std::string sample_fatbin(const std::vector<SampleEntry>& entries) {
  std::string body;
  for (const SampleEntry& entry : entries) {
    std::string header = patched(std::string(64, '\0'), 0, entry.kind);
    header = patched<uint32_t>(header, 0x04, 64);
    header = patched<uint64_t>(header, 0x08, entry.payload.size());
    header = patched<uint32_t>(header, 0x10, entry.payload.size());
    header = patched<uint32_t>(header, 0x18, entry.version.major << 16 | entry.version.minor);
    header = patched(header, 0x1c, entry.sm);
    header = patched(header, 0x28, entry.flags);
    body += patched(header, 0x38, entry.unpacked_size) + entry.payload;
  }
  const std::string header = patched<uint32_t>(std::string(kFatbinMagic) + std::string(12, '\0'), 4, 0x00100001);
  return patched<uint64_t>(header, 8, body.size()) + body;
}

using SampleMembers = std::vector<std::pair<std::string, std::string>>;

// The extension picks the format: ".zip", ".tar.gz", ".a".
inline std::string sample_archive(const char* extension, const SampleMembers& members) {
  std::string bytes(1 << 20, '\0');
  size_t used = 0;
  archive* writer = archive_write_new();
  archive_write_set_format_filter_by_ext(writer, extension);
  archive_write_open_memory(writer, bytes.data(), bytes.size(), &used);
  for (const auto& [name, contents] : members) {
    archive_entry* entry = archive_entry_new();
    archive_entry_set_pathname(entry, name.c_str());
    archive_entry_set_mode(entry, AE_IFREG | 0644);
    archive_entry_set_size(entry, static_cast<la_int64_t>(contents.size()));
    EXPECT_GE(archive_write_header(writer, entry), ARCHIVE_WARN);
    archive_write_data(writer, contents.data(), contents.size());
    archive_entry_free(entry);
  }
  archive_write_free(writer);
  return bytes.substr(0, used);
}

class ScratchFolder {
 public:
  ScratchFolder() : path_(testing::TempDir() + "image-XXXXXX") { EXPECT_NE(mkdtemp(path_.data()), nullptr); }
  ~ScratchFolder() { std::filesystem::remove_all(path_); }

  const std::string& path() const { return path_; }
  std::string add(const std::string& name, Bytes contents) const {
    std::string file = path_ + "/" + name;
    write_file(file, contents);
    return file;
  }

 private:
  std::string path_;
};

inline testing::AssertionResult is_refused(const std::function<void()>& read, std::string_view reason) {
  try {
    read();
  } catch (const InputError& error) {
    if (std::string_view(error.what()).find(reason) != std::string_view::npos) return testing::AssertionSuccess();
    return testing::AssertionFailure() << "refused for another reason: " << error.what();
  }
  return testing::AssertionFailure() << "accepted";
}

}  // namespace cudatrace
