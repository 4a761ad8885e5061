#pragma once

#include <memory>
#include <string>

#include "analyzer/support/bytes.h"

struct archive;

namespace cudatrace {

// Builds a zip in memory. Its members can be read only by their owner, and carry no name of one.
class ZipWriter {
 public:
  // It packs less tightly, and several times faster, where the largest member is large.
  explicit ZipWriter(uint64_t largest_member = 0);
  ZipWriter(const ZipWriter&) = delete;
  ZipWriter& operator=(const ZipWriter&) = delete;
  ~ZipWriter() = default;

  void add(const std::string& name, Bytes bytes);
  std::string finish();

 private:
  void check(bool succeeded) const;

  std::string bytes_;
  std::unique_ptr<archive, int (*)(archive*)> writer_;  // after bytes_, since freeing it may still write
};

// What one member adds to a zip. For a large one that is an estimate from samples.
uint64_t zipped_size(const std::string& name, Bytes bytes);

}  // namespace cudatrace
