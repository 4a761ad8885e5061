# The initial cache of the cross build that runs the shim's core under qemu-user. cmake/TestTools.cmake explains the tools.
get_filename_component(repository ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)

set(CUDATRACE_NATIVE_BUILD ${repository}/build-test CACHE PATH "The build whose command and tests read the traces")
set(CUDATRACE_QUICK_BUILD ON CACHE BOOL "")
set(CUDATRACE_CUDA_LIB ${repository}/.deps/aarch64/cudart13/nvidia/cu13/lib CACHE PATH "")
set(CUDATRACE_CUDART11 OFF CACHE PATH "")
set(CUDATRACE_CUDART12 OFF CACHE PATH "")
