#include "tests/fake/driver/image.h"

#include <elf.h>
#include <lz4.h>
#include <sys/uio.h>
#include <unistd.h>
#include <zstd.h>

#include <cerrno>
#include <optional>

namespace cudatrace::fake {
namespace {

constexpr uint32_t kWrapperMagic = 0x466243b1;
constexpr uint32_t kFatbinMagic = 0xba55ed50;

struct FatbinEntry {
  enum Kind : uint16_t { kPtx = 1, kCubin = 2 };
  enum Flag : uint64_t { kLz4 = 0x2000, kZstd = 0x8000, kSuffixA = 0x100000, kSuffixF = 0x200000 };

  const char* start;

  [[nodiscard]] uint16_t kind() const { return field_at<uint16_t>(start, 0); }
  [[nodiscard]] const char* payload() const { return start + field_at<uint32_t>(start, 0x04); }
  [[nodiscard]] const char* end() const { return payload() + field_at<uint64_t>(start, 0x08); }
  [[nodiscard]] bool has(Flag flag) const { return (field_at<uint64_t>(start, 0x28) & flag) != 0; }
  [[nodiscard]] Target target() const {
    return {field_at<int>(start, 0x1c), has(kSuffixA) ? 'a' : has(kSuffixF) ? 'f' : '\0'};
  }

  [[nodiscard]] std::string contents() const {
    if (!has(kLz4) && !has(kZstd)) return {payload(), end()};
    const auto stored = field_at<uint32_t>(start, 0x10);
    std::string bytes(field_at<uint64_t>(start, 0x38), '\0');
    if (has(kZstd)) {
      ZSTD_decompress(bytes.data(), bytes.size(), payload(), stored);
    } else {
      LZ4_decompress_safe(payload(), bytes.data(), static_cast<int>(stored), static_cast<int>(bytes.size()));
    }
    return bytes;
  }
};

Loaded load_fatbin(const char* fatbin, int sm, size_t size) {
  const char* first = fatbin + field_at<uint16_t>(fatbin, 6);
  const char* end = first + field_at<uint64_t>(fatbin, 8);
  if (static_cast<size_t>(end - fatbin) > size) return {.result = CUDA_ERROR_INVALID_IMAGE};
  const bool ignore_cubins = variable("CUDA_FORCE_PTX_JIT") == "1";
  std::optional<FatbinEntry> best;
  for (FatbinEntry entry{first}; entry.start < end; entry.start = entry.end()) {
    const bool fits = entry.kind() == FatbinEntry::kCubin
                          ? !ignore_cubins && cubin_runs_on(entry.target(), sm)
                          : entry.kind() == FatbinEntry::kPtx && ptx_compiles_for(entry.target(), sm);
    if (fits && (!best || std::pair(entry.kind(), entry.target().sm) > std::pair(best->kind(), best->target().sm))) {
      best = entry;
    }
  }
  if (!best) return {.result = CUDA_ERROR_NO_BINARY_FOR_GPU};
  if (best->has(FatbinEntry::kZstd) && setup().version < 12040) return {.result = CUDA_ERROR_INVALID_IMAGE};
  const std::string contents = best->contents();
  return best->kind() == FatbinEntry::kPtx ? load_ptx(contents.c_str(), sm)
                                           : load_cubin(contents.data(), sm, contents.size());
}

bool is_readable(const void* address) {
  char byte = 0;
  const iovec local{&byte, 1};
  const iovec remote{const_cast<void*>(address), 1};
  const int saved_errno = errno;
  const bool readable = process_vm_readv(getpid(), &local, 1, &remote, 1, 0) == 1 || errno != EFAULT;
  errno = saved_errno;
  return readable && address != nullptr;
}

}  // namespace

bool cubin_runs_on(Target target, int sm) {
  return target.suffix == 'a' ? target.sm == sm : target.sm / 10 == sm / 10 && target.sm <= sm;
}

bool ptx_compiles_for(Target target, int sm) {
  return target.suffix != 0 ? cubin_runs_on(target, sm) : target.sm <= sm;
}

Loaded load_image(const void* image, int sm, size_t size) {
  if (!is_readable(image)) return {.result = CUDA_ERROR_INVALID_VALUE};
  const auto* bytes = static_cast<const char*>(image);
  if (strnlen(bytes, 4) < 4) return {.result = CUDA_ERROR_INVALID_IMAGE};
  const auto magic = field_at<uint32_t>(bytes, 0);
  if (magic == kWrapperMagic) return load_image(field_at<const void*>(bytes, 8), sm);
  if (magic == kFatbinMagic) return load_fatbin(bytes, sm, size);
  if (std::memcmp(bytes, ELFMAG, SELFMAG) == 0) return load_cubin(bytes, sm, size);
  return load_ptx(bytes, sm);
}

}  // namespace cudatrace::fake
