# The initial cache of the cross build that runs in the emulated machine: where its tools are, as seen from inside.
# cmake/TestTools.cmake explains them.
get_filename_component(arm ${CMAKE_CURRENT_LIST_DIR}/../../.deps/aarch64 REALPATH)

function(tool name path)
  set(${name} "${path}" CACHE STRING "" FORCE)
endfunction()

tool(Python3_EXECUTABLE /usr/bin/python3)
tool(CUDATRACE_PYTHONS /usr/bin/python3)
tool(CUDATRACE_DUCKDB_PYTHON /usr/bin/python3)
tool(CUDATRACE_PYTEST "/usr/bin/python3;-m;pytest")
tool(CUDATRACE_PYTHON_TOOLS ${arm}/python-tools)
tool(CUDATRACE_ONNXRUNTIME ${arm}/onnxruntime)

tool(CUDATRACE_TARGET_NVCC ${arm}/cuda13/nvidia/cu13/bin/nvcc)
tool(CUDATRACE_CUDA_INCLUDE ${arm}/cuda13/nvidia/cu13/include)
tool(CUDATRACE_CUDA_LIB ${arm}/cuda13/nvidia/cu13/lib)
tool(CUDATRACE_CUDART11 ${arm}/cudart11/nvidia/cuda_runtime/lib/libcudart.so.11.0)
tool(CUDATRACE_CUDART12 ${arm}/cudart12/nvidia/cuda_runtime/lib/libcudart.so.12)
tool(CUDATRACE_CUOBJDUMP ${arm}/cuobjdump/nvidia/cu13/bin/cuobjdump)
tool(CUDATRACE_CURAND ${arm}/curand/nvidia/cu13/lib/libcurand.so.10)

tool(CUDATRACE_ASAN_RUNTIME /usr/lib/aarch64-linux-gnu/libasan.so.8)
tool(CUDATRACE_JAVA /usr/lib/jvm/default-java/bin/java)
tool(CUDATRACE_JEMALLOC /usr/lib/aarch64-linux-gnu/libjemalloc.so.2)
tool(CUDATRACE_VALGRIND /usr/bin/valgrind)
tool(CUDATRACE_CHROMIUM OFF)
tool(CUDATRACE_MPIRUN OFF)
