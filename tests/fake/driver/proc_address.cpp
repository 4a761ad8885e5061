// cuGetProcAddress, and the per-thread-stream forms.
#include <cstring>

#include "tests/arch/machine.h"
#include "tests/fake/driver/entry.h"

// entry_points.inc is generated from the exported names and the toolkit's cudaTypedefs.h. It holds
//   FAKE_ENTRY_POINT(name, version, symbol, is_per_thread)   oldest first for each name
//   FAKE_PER_THREAD_FORM(symbol, plain_symbol)

// A form has an address of its own, sets a flag and jumps, which works whatever the signature.
#define FAKE_PER_THREAD_FORM(symbol, plain_symbol)                                     \
  asm(".pushsection .text\n.globl " #symbol "\n.type " #symbol ", @function\n" #symbol \
      ":\n" SET_FLAG_AND_JUMP("fake_per_thread_thunk", #plain_symbol) ".popsection");
#define FAKE_ENTRY_POINT(name, version, symbol, is_per_thread)
#include "entry_points.inc"
#undef FAKE_PER_THREAD_FORM
#undef FAKE_ENTRY_POINT

namespace cudatrace::fake {
namespace {

struct EntryPoint {
  const char* name;
  int version;
  void* address;
  bool is_per_thread;
};

CUresult resolve(const char* name, void** out, int version, cuuint64_t flags, CUdriverProcAddressQueryResult& status) {
#define FAKE_PER_THREAD_FORM(symbol, plain_symbol)
#define FAKE_ENTRY_POINT(name, version, symbol, is_per_thread) \
  {#name, version, reinterpret_cast<void*>(&(symbol)), is_per_thread},
  static const EntryPoint kEntryPoints[] = {

#include "entry_points.inc"
  };
  if (name == nullptr || out == nullptr || version > setup().version) return CUDA_ERROR_INVALID_VALUE;
  *out = nullptr;
  status = CU_GET_PROC_ADDRESS_SYMBOL_NOT_FOUND;
  for (const EntryPoint& entry : kEntryPoints) {
    if (std::strcmp(entry.name, name) != 0 || entry.version > setup().version) continue;
    if (entry.is_per_thread && flags != CU_GET_PROC_ADDRESS_PER_THREAD_DEFAULT_STREAM) continue;
    if (entry.version <= version) *out = entry.address;
    status = *out != nullptr ? CU_GET_PROC_ADDRESS_SUCCESS : CU_GET_PROC_ADDRESS_VERSION_NOT_SUFFICIENT;
  }
  return CUDA_SUCCESS;
}

}  // namespace

FAKE_API cuGetProcAddress(const char* name, void** out, int version, cuuint64_t flags) {
  FAKE_ENTER(nothing);
  CUdriverProcAddressQueryResult status{};
  FAKE_TRY(resolve(name, out, version, flags, status));
  return *out == nullptr ? CUDA_ERROR_NOT_FOUND : CUDA_SUCCESS;
}

FAKE_API cuGetProcAddress_v2(const char* name, void** out, int version, cuuint64_t flags,
                             CUdriverProcAddressQueryResult* status) {
  FAKE_ENTER(nothing);
  CUdriverProcAddressQueryResult ignored{};
  return resolve(name, out, version, flags, status != nullptr ? *status : ignored);
}

}  // namespace cudatrace::fake
