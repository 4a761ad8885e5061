#include "analyzer/rules/catalogue/catalogue.h"

namespace cudatrace {

std::span<const CauseInfo> memory_causes() {
  static constexpr CauseInfo kRows[] = {
      {Cause::oom_request_too_large, "oom-request-too-large", "One request is larger than the whole GPU",
       "The allocation would not fit even on an empty card, so freeing memory cannot help.", "\"out of memory\" (2).",
       "The request against the card's total memory.",
       "Check how the size is computed. If it is right, use a smaller problem or batch, work in pieces, or use a "
       "larger GPU."},
      {Cause::oom_negative_size, "oom-negative-size", "The requested size is a negative number",
       "A negative or overflowed integer became an enormous size when it was converted to size_t.",
       "\"out of memory\" (2) for a request of billions of gigabytes.",
       "The size, read as a signed number, is small and negative.",
       "Compute sizes in size_t from the first factor on, and check the inputs for negative values."},
      {Cause::oom_own_allocations, "oom-own-allocations", "The program itself has filled the GPU",
       "The program's live allocations leave no room for the request. Either it needs that much, or it keeps memory "
       "that it no longer uses.",
       "\"out of memory\" (2), often after many rounds that worked.",
       "Live bytes by allocating stack, and which stack kept growing. Pools and virtual-memory mappings count. A "
       "framework's pool is only reserved memory, which alone proves no leak.",
       "If one stack keeps growing, free or stop keeping what it allocates. Otherwise use a smaller batch or model."},
      {Cause::oom_other_process, "oom-other-process", "Other processes hold the GPU's memory",
       "The request would fit beside this program's own allocations, but something else is using the card.",
       "\"out of memory\" (2) for a modest request, or already when the context is created.",
       "Used memory that is not this process's, with the other processes where they can be listed.",
       "Find them with nvidia-smi and stop them, or choose another GPU with CUDA_VISIBLE_DEVICES. JAX and TensorFlow "
       "take most of a card at start unless told not to."},
      {Cause::oom_library_starved, "oom-library-starved", "No memory was left for a library's own needs",
       "cuBLAS, cuDNN and cuFFT allocate handles and workspaces outside a framework's pool, and report a failure in "
       "their own words.",
       "CUBLAS_STATUS_ALLOC_FAILED, CUBLAS_STATUS_NOT_INITIALIZED, CUDNN_STATUS_INTERNAL_ERROR or CUFFT_ALLOC_FAILED.",
       "The failed allocation lies under the library's frames. The report shows who holds the rest.",
       "Leave a few hundred MiB free, empty the framework's cache, or use the library once before the large "
       "allocations."},
      {Cause::oom_local_memory, "oom-local-memory", "A kernel's stack does not fit",
       "At launch the driver reserves a kernel's per-thread stack for every thread that the GPU can hold at once, "
       "whatever the size of the launch.",
       "\"out of memory\" (2) from a launch or from cudaDeviceSetLimit, with little memory allocated.",
       "Stack bytes a thread times resident threads, against the free memory.",
       "Shrink the kernel's local arrays or its recursion, or move them to one allocated buffer."},
      {Cause::oom_module_data, "oom-module-data", "A module's static data does not fit",
       "__device__ variables take GPU memory when their module is loaded, which may be at the first launch.",
       "\"out of memory\" (2) from a launch or a load.",
       "The sizes of the image's largest variables against the free memory.",
       "Shrink those arrays, or allocate them at run time at the size needed."},
      {Cause::oom_pinned_host, "oom-pinned-host", "Host memory could not be pinned",
       "Pinned memory is the machine's RAM, locked in place. The GPU's memory is not involved.",
       "\"out of memory\" (2) from cudaMallocHost, cudaHostAlloc or cudaHostRegister, with an empty GPU.",
       "The call asks for host memory. The report sets the request against the RAM and what is pinned already.",
       "Pin less and reuse a staging buffer, or raise the memory limit of the job or container."},
      {Cause::oom_address_space, "oom-address-space", "The process has run out of address space",
       "CUDA reserves many gigabytes of addresses at start, without using memory. A limit on virtual memory, or "
       "AddressSanitizer's protected gap, refuses that.",
       "\"out of memory\" (2) from cuInit or the very first call.",
       "The limit of ulimit -v, or AddressSanitizer in the process.",
       "Run with ulimit -v unlimited, or with ASAN_OPTIONS=protect_shadow_gap=0."},
      {Cause::allocation_failure_ignored, "allocation-failure-ignored",
       "A failed allocation was used as if it had worked",
       "The program did not check an allocation's result, and went on with the null pointer.",
       "An illegal address (700) or an invalid argument (1), some time after the real failure.",
       "A failed allocation, then a null pointer in a later call or kernel.",
       "Check the result of every allocation, then deal with the reason why this one failed."},
      {Cause::copy_out_of_bounds, "copy-out-of-bounds", "A copy runs past the end of its allocation",
       "The range to copy or set begins in an allocation and ends outside it. Bytes and elements may have been "
       "confused.",
       "\"invalid argument\" (1) from a copy or memset.",
       "The range against the allocation, with the stack that made it.",
       "Make the count and the offset agree with the allocated size, all in bytes."},
      {Cause::copy_past_pinned_range, "copy-past-pinned-range", "A copy runs past the end of pinned memory",
       "The host side of a copy must be wholly inside one pinned range or wholly outside any.",
       "\"invalid argument\" (1) from a copy between valid buffers.",
       "The host range against the registration, with the stack that made it.",
       "Register the whole buffer, or split the copy. Unregister memory before freeing it."},
      {Cause::copy_direction, "copy-direction", "A copy's direction does not match its pointers",
       "The pointer given as device memory is host memory, or the reverse. The destination comes first, and is easily "
       "swapped with the source.",
       "\"invalid argument\" (1) or 21.", "What each pointer points to, against the direction asked for.",
       "Swap the arguments or correct the direction. cudaMemcpyDefault works it out from the pointers."},
      {Cause::copy_pitch, "copy-pitch", "A 2D or 3D copy has a wrong pitch",
       "The pitch is the distance between rows in bytes. It cannot be less than the width of a row, or more than the "
       "GPU's limit.",
       "\"invalid pitch argument\" (12) or 1.", "Each pitch against the width and the limit.",
       "Give width and pitch in bytes, and use the pitch that cudaMallocPitch returned."},
      {Cause::copy_null_pointer, "copy-null-pointer", "A copy was given a null pointer",
       "The pointer was never set, or has been cleared. Often a function allocated into its own copy of it.",
       "\"invalid argument\" (1) from a copy or memset.", "The pointer is null, and no CUDA allocation had failed.",
       "Allocate the memory first, and return the pointer from the function that allocates it."},
      {Cause::copy_needs_pinned_memory, "copy-needs-pinned-memory",
       "An asynchronous copy needs pinned host memory here",
       "Early GPUs and drivers refuse an asynchronous copy from ordinary host memory. Later ones stage it themselves.",
       "\"invalid argument\" (1) from an asynchronous copy whose ranges are valid.",
       "The host buffer is not pinned, and the GPU's attributes show that it must be.",
       "Allocate the buffer with cuMemAllocHost or cudaMallocHost, or use a synchronous copy."},
      {Cause::device_lacks_feature, "device-lacks-feature", "The GPU lacks a feature that the call needs",
       "Managed memory, memory pools, mapped host memory, cooperative launches and peer access each depend on the GPU "
       "and the platform.",
       "\"operation not supported\" (801), 217 or 1.", "The device attribute for that feature is 0.",
       "Test the attribute and fall back to another method, or use a GPU that has the feature."},
      {Cause::use_after_free, "use-after-free", "Memory was used after it was freed",
       "A copy or a kernel was given a pointer into an allocation that had ended.",
       "1 from a copy or 700 from a kernel. If the address has been reused, wrong results instead.",
       "The pointer lies in a freed allocation and in no live one. The report shows the stacks of the allocation and "
       "the free.",
       "Keep the memory until its last use. With cudaFreeAsync, order the free after the work of other streams."},
      {Cause::double_free, "double-free", "Memory was freed twice",
       "Two owners freed the same pointer, often because an object that holds it was copied.",
       "\"invalid argument\" (1) from cudaFree.", "The stacks of the allocation and of the first free.",
       "Give the allocation one owner, and clear the pointer after freeing it."},
      {Cause::free_not_an_allocation, "free-not-an-allocation", "The freed pointer is not one that was allocated",
       "Only the exact pointer that an allocation returned can be freed, and only by the matching function.",
       "\"invalid argument\" (1) from cudaFree or cudaFreeHost.",
       "The pointer lies inside an allocation, belongs to another kind of memory, or is unknown to CUDA.",
       "Free the original pointer: cudaFree for cudaMalloc, cudaFreeHost for cudaMallocHost, free for malloc."},
  };
  return kRows;
}

}  // namespace cudatrace
