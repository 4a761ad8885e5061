// Copies and memsets that the driver refuses.
#include <thread>
#include <vector>

#include "tests/scenarios/driver.h"

using namespace scenario;

namespace {

constexpr const char* kOldLaptop =
    "FAKE_GPUS=name=GeForce 9600M GT,sm=11,memory=256M;name=GeForce 9400M,sm=11,memory=256M,18=1";
constexpr const char* kOldDriver = "FAKE_DRIVER=version=6050";

void* pinned_buffer(size_t bytes) {
  void* buffer = nullptr;
  CHECK(cuMemAllocHost(&buffer, bytes));
  return buffer;
}

CUDA_MEMCPY2D rows_to_device(const void* host, size_t width, size_t height, CUdeviceptr device, size_t pitch) {
  return {.srcMemoryType = CU_MEMORYTYPE_HOST,
          .srcHost = host,
          .srcPitch = width,
          .dstMemoryType = CU_MEMORYTYPE_DEVICE,
          .dstDevice = device,
          .dstPitch = pitch,
          .WidthInBytes = width,
          .Height = height};
}

}  // namespace

SCENARIO(worker_reads_past_the_end, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .summary = {"reads 2048 bytes at offset 3072", "source has only 4096"}) {
  CUcontext context = open_device();
  const CUdeviceptr data = allocate(4096);
  std::thread([&] {
    CHECK(cuCtxSetCurrent(context));
    CHECK(cuMemcpyDtoHAsync(pinned_buffer(2048), data + 3072, 2048, create_stream()));
  }).join();
}

SCENARIO(memset_counts_words_as_bytes, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .states = {"sets 16384 bytes", "4 times"}) {
  open_device();
  CHECK(cuMemsetD32(allocate(4096), 0, 4096));
}

SCENARIO(unified_copy_overruns_its_source, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .summary = {"source has only 1024"}) {
  open_device();
  CHECK(cuMemcpy(allocate(8192), allocate(1024), 8192));
}

SCENARIO(offset_lands_beyond_the_allocation, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "likely") {
  open_device();
  CHECK(cuMemsetD8(allocate(64 * MiB) + 65 * MiB, 0, 64));
}

SCENARIO(count_outlives_a_larger_allocation, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "likely",
         .states = {"may be stale"}) {
  open_device();
  const CUdeviceptr old = allocate(4 * MiB);
  CHECK(cuMemFree(old));
  allocate(3 * MiB);
  CHECK(cuMemsetD8(old, 0, 4 * MiB));
}

SCENARIO(range_spans_two_mappings_and_more, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .summary = {"only 4194304"}) {
  open_device();
  CUdeviceptr base = 0;
  CHECK(cuMemAddressReserve(&base, 8 * MiB, 0, 0, 0));
  map_pages(base, 2 * MiB);
  map_pages(base + 2 * MiB, 2 * MiB);
  CHECK(cuMemsetD8(base, 0, 6 * MiB));
}

SCENARIO(exact_fit_is_refused_for_another_reason, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"range of 1024 bytes fits"}, .environment = {"FAKE_INJECT=cuMemcpyDtoD=1"}) {
  open_device();
  CHECK(cuMemcpyDtoD(allocate(4096) + 3072, allocate(1024), 1024));
}

SCENARIO(pinned_buffer_is_too_small, .cause = "copy-past-pinned-range", .fails_with = 1, .confidence = "proven",
         .states = {"cuMemAllocHost", "1048576", "8388608"}) {
  open_device();
  CHECK(cuMemcpyDtoH(pinned_buffer(MiB), allocate(8 * MiB), 8 * MiB));
}

SCENARIO(pinned_buffer_is_large_enough, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven") {
  open_device();
  CHECK(cuMemcpyDtoH(pinned_buffer(8 * MiB), allocate(MiB), 8 * MiB));
}

SCENARIO(too_many_rows, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .states = {"20 rows of 100 bytes"}) {
  open_device();
  std::vector<char> host(2000);
  CUdeviceptr image = 0;
  size_t pitch = 0;
  CHECK(cuMemAllocPitch(&image, &pitch, 100, 10, 4));
  const CUDA_MEMCPY2D copy = rows_to_device(host.data(), 100, 20, image, pitch);
  CHECK(cuMemcpy2D(&copy));
}

// Into an array of 64 x 32 floats.
static CUresult copy_to_array(size_t first_row, size_t row_bytes, size_t pitch) {
  open_device();
  const CUDA_ARRAY_DESCRIPTOR shape{64, 32, CU_AD_FORMAT_FLOAT, 1};
  const std::vector<char> host(MiB);
  CUDA_MEMCPY2D copy = rows_to_device(host.data(), row_bytes, 32, 0, 0);
  CHECK(cuArrayCreate(&copy.dstArray, &shape));
  copy.dstMemoryType = CU_MEMORYTYPE_ARRAY;
  copy.dstY = first_row;
  copy.srcPitch = pitch;
  return cuMemcpy2D(&copy);
}

SCENARIO(rows_are_wider_than_the_array, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .states = {"cuArrayCreate"}, .summary = {"1024 bytes a row", "only 256"}) {
  CHECK(copy_to_array(0, 1024, 1024));
}

SCENARIO(rows_start_too_low_in_the_array, .cause = "copy-out-of-bounds", .fails_with = 1, .confidence = "proven",
         .summary = {"32 rows at offset 1", "only 32"}) {
  CHECK(copy_to_array(1, 256, 256));
}

SCENARIO(array_fits_but_the_pitch_does_not, .cause = "copy-pitch", .fails_with = 1, .confidence = "proven") {
  CHECK(copy_to_array(0, 256, 64));
}

SCENARIO(pitch_counts_elements, .cause = "copy-pitch", .fails_with = 1, .confidence = "proven",
         .summary = {"pitch of 512", "2048 bytes of a row"}) {
  open_device();
  CHECK(cuMemsetD2D8(allocate(MiB), 512, 0, 2048, 16));
}

SCENARIO(download_has_its_pointers_swapped, .cause = "copy-direction", .fails_with = 1, .confidence = "proven",
         .summary = {"source", "wrong way round"}) {
  open_device();
  std::vector<char> host(4096);
  CHECK(cuMemcpyDtoH(reinterpret_cast<void*>(allocate(4096)), reinterpret_cast<CUdeviceptr>(host.data()), 4096));
}

SCENARIO(sets_the_address_of_the_pointer, .cause = "copy-direction", .fails_with = 1, .confidence = "proven",
         .states = {"&p"}, .never = {"wrong way round"}) {
  open_device();
  const CUdeviceptr data = allocate(4096);
  CHECK(cuMemsetD8(reinterpret_cast<CUdeviceptr>(&data), 0, 8));
}

SCENARIO(reads_from_inside_freed_memory, .cause = "use-after-free", .fails_with = 1, .confidence = "proven",
         .summary = {"source"}, .never = {"copy-direction"}) {
  open_device();
  const CUdeviceptr target = allocate(4096);
  const CUdeviceptr source = allocate(16 * MiB);
  CHECK(cuMemFree(source));
  CHECK(cuMemcpyDtoDAsync(target, source + MiB, 4096, nullptr));
}

SCENARIO(address_was_freed_but_is_allocated_again, .cause = "copy-out-of-bounds", .fails_with = 1,
         .confidence = "proven") {
  open_device();
  CHECK(cuMemFree(allocate(4 * MiB)));
  CHECK(cuMemsetD8(allocate(4 * MiB), 0, 6 * MiB));
}

SCENARIO(sets_what_it_failed_to_allocate, .cause = "allocation-failure-ignored", .fails_with = 1,
         .confidence = "proven", .states = {"null", "Why it failed", "1 TiB"}) {
  open_device();
  CUdeviceptr data = 0;
  cuMemAlloc(&data, 1024 * GiB);
  allocate(4096);
  CHECK(cuMemsetD8(data, 0, 1024 * GiB));
}

SCENARIO(null_after_a_retry_that_worked, .cause = "copy-null-pointer", .fails_with = 1, .confidence = "proven",
         .summary = {"destination", "null"}) {
  open_device();
  CUdeviceptr data = 0;
  for (size_t bytes = 1024 * GiB; cuMemAlloc(&data, bytes) != CUDA_SUCCESS;) bytes /= 1024;
  CHECK(cuMemcpyDtoD(0, data, 64));
}

SCENARIO(old_laptop_copies_from_pageable_memory, .cause = "copy-needs-pinned-memory", .fails_with = 1,
         .confidence = "likely", .summary = {"9600M GT", "not pinned"}, .environment = {kOldLaptop, kOldDriver}) {
  open_device();
  std::vector<char> host(4096);
  CHECK(cuMemcpyHtoDAsync(allocate(4096), host.data(), 4096, create_stream()));
}

SCENARIO(old_laptop_refuses_a_sound_copy, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"device 0: GeForce 9600M GT, sm_11",
                    "source is .* pinned host memory; the range of 4096 bytes fits",
                    "destination is .* device memory on GPU 0; the range of 4096 bytes fits", "unified addressing no"},
         .environment = {kOldLaptop, kOldDriver, "FAKE_INJECT=cuMemcpyHtoDAsync=1"}) {
  open_device();
  CHECK(cuMemcpyHtoDAsync(allocate(4096), pinned_buffer(4096), 4096, create_stream()));
}

SCENARIO(new_gpu_needs_no_pinning, .cause = "unknown", .fails_with = 1, .confidence = "unknown",
         .states = {"not pinned"}, .environment = {"FAKE_INJECT=cuMemcpyHtoDAsync=1"}) {
  open_device();
  std::vector<char> host(4096);
  CHECK(cuMemcpyHtoDAsync(allocate(4096), host.data(), 4096, create_stream()));
}
