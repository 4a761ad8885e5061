#include "analyzer/share/redacted_image.h"

#include <lz4hc.h>
#include <zstd.h>

#include "analyzer/image/image.h"
#include "analyzer/trace/writer.h"

namespace cudatrace {
namespace {

// In a fatbin entry's header.
constexpr size_t kCompressedSizeOffset = 16;
// It must pack at least as well as nvcc did, to fit in the old place.
constexpr int kRepackingZstdLevel = 19;

std::optional<std::string> repacked(const FatbinEntry& entry, Bytes plain) {
  std::string packed(entry.payload.size(), '\0');
  const size_t size = entry.code.packing == Packing::zstd
                          ? ZSTD_compress(packed.data(), packed.size(), plain.data(), plain.size(), kRepackingZstdLevel)
                          : LZ4_compress_HC(plain.data(), packed.data(), static_cast<int>(plain.size()),
                                            static_cast<int>(packed.size()), LZ4HC_CLEVEL_MAX);
  if (size == 0 || size > packed.size()) return std::nullopt;
  packed.resize(size);
  return packed;
}

std::optional<std::string> redacted_fatbin(Bytes original, const Redactor& redactor) {
  std::string bytes = redactor.same_length(original, TextKind::prose);
  for (const FatbinEntry& entry : read_fatbin(original).entries) {
    if (!is_readable(entry)) return std::nullopt;
    if (entry.code.packing == Packing::plain) continue;
    const auto at = static_cast<size_t>(entry.payload.data() - original.data());
    std::string plain = unpack(entry);
    plain.resize(entry.unpacked_size);
    const std::string redacted = redactor.same_length(plain, TextKind::prose);
    std::optional<std::string> packed = redacted == plain ? std::string(entry.payload) : repacked(entry, redacted);
    if (!packed) return std::nullopt;
    const auto size = static_cast<uint32_t>(packed->size());
    bytes.replace(at - entry.header_size + kCompressedSizeOffset, sizeof size, bytes_of(size));
    packed->resize(entry.payload.size());
    bytes.replace(at, packed->size(), *packed);
  }
  return bytes;
}

}  // namespace

std::optional<std::string> redacted_device_code(const ImageRecord& image, const Redactor& redactor) try {
  const ImageFormat kind = format_of(image.device_code);
  if (kind == ImageFormat::fatbin) return redacted_fatbin(image.device_code, redactor);
  if (kind != ImageFormat::cubin && kind != ImageFormat::ptx && image.form != format::ImageForm::text) {
    return std::nullopt;
  }
  return redactor.same_length(image.device_code, TextKind::prose);
} catch (const InputError&) {
  return std::nullopt;
}

}  // namespace cudatrace
