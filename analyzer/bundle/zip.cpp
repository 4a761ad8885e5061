#include "analyzer/bundle/zip.h"

#include <archive.h>
#include <archive_entry.h>

#include <ctime>

namespace cudatrace {
namespace {

constexpr uint64_t kLargeMember = uint64_t{4} << 20;

la_ssize_t append_to_string(archive* /*writer*/, void* string, const void* data, size_t size) {
  static_cast<std::string*>(string)->append(static_cast<const char*>(data), size);
  return static_cast<la_ssize_t>(size);
}

}  // namespace

ZipWriter::ZipWriter(uint64_t largest_member) : writer_(archive_write_new(), archive_write_free) {
  check(archive_write_set_format_zip(writer_.get()) == ARCHIVE_OK);
  if (largest_member > kLargeMember) {
    check(archive_write_set_format_option(writer_.get(), "zip", "compression-level", "1") == ARCHIVE_OK);
  }
  check(archive_write_set_bytes_per_block(writer_.get(), 0) == ARCHIVE_OK);
  check(archive_write_open(writer_.get(), &bytes_, nullptr, append_to_string, nullptr) == ARCHIVE_OK);
}

void ZipWriter::check(bool succeeded) const {
  if (succeeded) return;
  const char* reason = archive_error_string(writer_.get());
  throw InputError("cannot make a zip: {}", reason != nullptr ? reason : "no reason given");
}

void ZipWriter::add(const std::string& name, Bytes bytes) {
  const std::unique_ptr<archive_entry, decltype(&archive_entry_free)> entry(archive_entry_new(), archive_entry_free);
  archive_entry_set_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | S_IRUSR | S_IWUSR);
  archive_entry_set_mtime(entry.get(), std::time(nullptr), 0);
  archive_entry_set_size(entry.get(), std::ssize(bytes));
  check(archive_write_header(writer_.get(), entry.get()) == ARCHIVE_OK);
  while (!bytes.empty()) {
    constexpr size_t kChunk = 1 << 20;
    const la_ssize_t written = archive_write_data(writer_.get(), bytes.data(), std::min(bytes.size(), kChunk));
    check(written > 0);
    bytes.remove_prefix(written);
  }
}

std::string ZipWriter::finish() {
  check(archive_write_close(writer_.get()) == ARCHIVE_OK);
  return std::move(bytes_);
}

uint64_t zipped_size(const std::string& name, Bytes bytes) {
  ZipWriter zip(bytes.size());
  if (bytes.size() <= kLargeMember) {
    zip.add(name, bytes);
    return zip.finish().size();
  }
  constexpr size_t kSamples = 64;
  constexpr size_t kSampleSize = 32 << 10;
  std::string samples;
  for (size_t i = 0; i < kSamples; ++i) samples += bytes.substr(i * (bytes.size() / kSamples), kSampleSize);
  zip.add(name, samples);
  return zip.finish().size() * bytes.size() / samples.size();
}

}  // namespace cudatrace
