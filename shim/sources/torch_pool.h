// PyTorch's allocator, in libc10_cuda.so, tells the profiler in libc10.so of every tensor and of every refusal. The
// shim listens by rewriting those two imports. It exports neither name, so no other library can find or be bound to it.
#pragma once

namespace cudatrace::shim {

// Call it after libraries have been loaded. False when it is too early, as for rebind.
bool listen_to_torch_pool();

}  // namespace cudatrace::shim
