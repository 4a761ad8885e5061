// A two-dimensional array is a device allocation, whose address is its handle.
#include <map>

#include "tests/fake/driver/memory.h"

namespace cudatrace::fake {
namespace {

std::map<CUarray, std::pair<size_t, size_t>>& array_shapes() {
  static auto* shapes = new std::map<CUarray, std::pair<size_t, size_t>>;
  return *shapes;
}

}  // namespace

bool array_holds(CUarray array, size_t row_bytes, size_t rows) {
  const auto lock = lock_driver();
  const auto shape = array_shapes().find(array);
  return shape != array_shapes().end() && row_bytes <= shape->second.first && rows <= shape->second.second;
}

FAKE_API cuArrayCreate_v2(CUarray* out, const CUDA_ARRAY_DESCRIPTOR* shape) {
  FAKE_ENTER(healthy_context);
  if (shape == nullptr || shape->Format != CU_AD_FORMAT_FLOAT) return CUDA_ERROR_INVALID_VALUE;
  const size_t row_bytes = shape->Width * shape->NumChannels * sizeof(float);
  const auto lock = lock_driver();
  FAKE_TRY(
      allocate_on_device(reinterpret_cast<CUdeviceptr*>(out), row_bytes * shape->Height, Allocation::Kind::device));
  array_shapes()[*out] = {row_bytes, shape->Height};
  return CUDA_SUCCESS;
}

}  // namespace cudatrace::fake
