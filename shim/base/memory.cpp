#include "shim/base/memory.h"

#include <linux/futex.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

#include <algorithm>

#include "shim/base/valgrind.h"

namespace cudatrace::shim {
namespace {

constexpr size_t kChunkSize = 256 * KiB;
constexpr size_t kAllowance = 20 * MiB;

CUDATRACE_PER_PROCESS struct {
  Mutex mutex;
  char* next = nullptr;
  size_t left = 0;
  size_t mapped = 0;
} arena;

bool kernel_can_copy(uint64_t page) {
  char byte = 0;
  const iovec to{&byte, 1};
  const iovec from{pointer<void>(page), 1};
  return process_vm_readv(getpid(), &to, 1, &from, 1, 0) == 1;
}

// The kernel copies the signal set in before it looks at the invalid `how`, so this changes nothing, needs no file
// descriptor and is allowed by every sandbox. Valgrind answers that call itself, with a warning.
bool page_is_readable(uint64_t page) {
  constexpr size_t kKernelSetSize = 8;
  if (page == 0) return false;
  const KeepErrno keep;
  if (is_under_valgrind()) return kernel_can_copy(page);
  return syscall(SYS_rt_sigprocmask, -1, page, nullptr, kKernelSetSize) == -1 && errno == EINVAL;
}

}  // namespace

void* map_pages(size_t size) {
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  return pages != MAP_FAILED ? pages : nullptr;
}

void unmap_pages(void* pages, size_t size) {
  if (pages != nullptr) munmap(pages, size);
}

void* allocate(size_t size) {
  size = (size + 15) & ~size_t{15};
  const Lock lock(arena.mutex);
  if (size > arena.left) {
    const size_t chunk = std::max(size, kChunkSize);
    void* pages = arena.mapped + chunk <= kAllowance ? map_pages(chunk) : nullptr;
    if (pages == nullptr) return nullptr;
    arena.mapped += chunk;
    arena.next = static_cast<char*>(pages);
    arena.left = chunk;
  }
  arena.left -= size;
  arena.next += size;
  return arena.next - size;
}

// The kernel adds zero to the page's first word, in one step, which changes nothing.
bool page_is_writable(uint64_t page) {
  const KeepErrno keep;
  const NoValgrindErrors no_errors;
  uint32_t own = 0;
  return syscall(SYS_futex, &own, FUTEX_WAKE_OP_PRIVATE, 0, 0, page, FUTEX_OP(FUTEX_OP_ADD, 0, FUTEX_OP_CMP_EQ, 1)) >=
         0;
}

size_t readable_length(uint64_t start, size_t size) {
  size_t good = 0;
  while (good < size && page_is_readable(page_of(start + good))) {
    good += page_size() - (start + good) % page_size();
  }
  return std::min(good, size);
}

std::string_view readable_string(uint64_t start, size_t limit) {
  const char* text = pointer<const char>(start);
  const uint64_t page_mask = page_size() - 1;
  size_t size = 0;
  while (size < limit) {
    const bool new_page = size == 0 || ((start + size) & page_mask) == 0;
    if ((new_page && !is_readable(start + size, 1)) || text[size] == '\0') break;
    ++size;
  }
  return {text, size};
}

}  // namespace cudatrace::shim
