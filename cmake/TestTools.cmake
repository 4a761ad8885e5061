# The outside tools that tests use. scripts/test.sh fetches them into .deps/, and -DNAME=... overrides any of them.
#
# Required:
#   CUDATRACE_NVCC           nvcc 13
#   CUDATRACE_TARGET_NVCC    the one that tests start, which is another only in a cross build
#   CUDATRACE_CUDA_INCLUDE   its headers
#   CUDATRACE_CUDA_LIB       its folder of libraries: cudart, NVRTC, nvJitLink, CUPTI. It need not have stubs/.
#   CUDATRACE_PYTEST         pytest 8 or later
#   CUDATRACE_PYTHONS        a list: those of CPython 3.9 to 3.15 that were found, or else python3 alone
# Empty when absent, and then their tests skip:
#   CUDATRACE_CUDART11, CUDATRACE_CUDART12   shared cudart 11.8 and 12.x; their headers are in ../include
#   CUDATRACE_CUOBJDUMP, CUDATRACE_MPIRUN, CUDATRACE_CHROMIUM, CUDATRACE_JEMALLOC, CUDATRACE_VALGRIND, CUDATRACE_GO
#   CUDATRACE_JAVA, CUDATRACE_JAVAC
#   CUDATRACE_ONNXRUNTIME    a folder that holds ONNX Runtime's wheel for the CPU, with numpy
#   CUDATRACE_PYTHON_TOOLS   a folder that holds ipykernel, jsonschema and pytest-xdist, for the Python of pytest
#   CUDATRACE_DUCKDB_PYTHON  a Python that can import duckdb

option(CUDATRACE_REQUIRE_TOOLS "Fail, rather than skip tests, when an optional test tool is missing" OFF)

set(deps ${PROJECT_SOURCE_DIR}/.deps)

function(report_missing_tool name)
  if(CUDATRACE_REQUIRE_TOOLS)
    message(SEND_ERROR "${name} was not found; scripts/test.sh fetches it")
  else()
    message(NOTICE "${name} was not found, so its tests will skip")
  endif()
endfunction()

# Calls find_${kind}. Nothing is cached, so a tool that is fetched or removed later is noticed.
function(find_optional kind variable)
  cmake_language(CALL find_${kind} ${variable} ${ARGN} NO_CACHE)
  if(NOT ${variable})
    report_missing_tool(${variable})
    set(${variable} "")
  endif()
  set(${variable} "${${variable}}" PARENT_SCOPE)
endfunction()

# Sets `result` to the real executable of the first candidate that imports `module`, or to nothing. A name on PATH may
# be a version manager's shell script, which fails for a version that is not selected and would itself be traced.
function(find_working_python result module)
  foreach(candidate IN LISTS ARGN)
    execute_process(COMMAND ${candidate} -c "import sys, ${module}; print(sys.executable, end='')"
                    OUTPUT_VARIABLE executable ERROR_QUIET)
    if(executable)
      break()
    endif()
  endforeach()
  if(NOT executable)
    list(GET ARGN -1 name)
    report_missing_tool("${name} with ${module}")
  endif()
  set(${result} "${executable}" PARENT_SCOPE)
endfunction()

find_program(CUDATRACE_NVCC nvcc HINTS ${deps}/cuda13/nvidia/cu13/bin NO_CACHE)
if(NOT CUDATRACE_NVCC)
  message(FATAL_ERROR "The tests need nvcc 13; scripts/test.sh fetches it")
endif()
if(NOT CUDATRACE_TARGET_NVCC)
  set(CUDATRACE_TARGET_NVCC ${CUDATRACE_NVCC})
endif()
# The nvcc on PATH may be a wrapper script, far from its toolkit.
execute_process(COMMAND ${CUDATRACE_NVCC} --dryrun -E -x cu /dev/null ERROR_VARIABLE settings)
string(REGEX MATCH "#\\$ TOP=([^\n]*)" _ "${settings}")
get_filename_component(toolkit "${CMAKE_MATCH_1}" ABSOLUTE)
find_path(CUDATRACE_CUDA_INCLUDE cuda.h PATHS ${toolkit}/include NO_DEFAULT_PATH NO_CACHE REQUIRED)
find_path(CUDATRACE_CUDA_LIB libcudart.so.13 PATHS ${toolkit}/lib64 ${toolkit}/lib NO_DEFAULT_PATH NO_CACHE REQUIRED)
# nvcc finds its headers by itself only for this machine's compiler.
set(CUDATRACE_NVCC_COMMAND ${CUDATRACE_NVCC} -ccbin ${CMAKE_CXX_COMPILER} -I${CUDATRACE_CUDA_INCLUDE} -L${CUDATRACE_CUDA_LIB})
find_program(CUDATRACE_PYTEST pytest HINTS ${deps}/venv/bin NO_CACHE REQUIRED)

find_optional(library CUDATRACE_CUDART11 libcudart.so.11.0 HINTS ${deps}/cudart11/nvidia/cuda_runtime/lib)
find_optional(library CUDATRACE_CUDART12 libcudart.so.12 HINTS ${deps}/cudart12/nvidia/cuda_runtime/lib)
find_optional(program CUDATRACE_CUOBJDUMP cuobjdump HINTS ${deps}/cuobjdump/nvidia/cu13/bin ${toolkit}/bin)
find_optional(program CUDATRACE_MPIRUN mpirun)
find_optional(program CUDATRACE_CHROMIUM NAMES chromium google-chrome)
find_optional(program CUDATRACE_VALGRIND valgrind)
find_optional(program CUDATRACE_GO go)
find_optional(program CUDATRACE_JAVA java)
find_optional(program CUDATRACE_JAVAC javac)
find_optional(library CUDATRACE_JEMALLOC libjemalloc.so.2)
find_optional(path CUDATRACE_ONNXRUNTIME onnxruntime/capi/_pybind_state.py HINTS ${deps}/onnxruntime)
find_optional(path CUDATRACE_PYTHON_TOOLS ipykernel/kernelapp.py HINTS ${deps}/python-tools)

if(NOT DEFINED CUDATRACE_DUCKDB_PYTHON)
  find_working_python(CUDATRACE_DUCKDB_PYTHON duckdb ${deps}/venv/bin/python python3)
endif()
if(NOT DEFINED CUDATRACE_PYTHONS)
  set(CUDATRACE_PYTHONS "")
  foreach(minor RANGE 9 15)
    find_working_python(python ctypes ${deps}/python3.${minor}/bin/python3.${minor} python3.${minor})
    list(APPEND CUDATRACE_PYTHONS ${python})
  endforeach()
endif()
# With an empty list, the tests for each Python would pass and check nothing.
if(NOT CUDATRACE_PYTHONS)
  find_working_python(CUDATRACE_PYTHONS ctypes python3)
endif()
if(NOT CUDATRACE_PYTHONS)
  message(FATAL_ERROR "The tests need a Python that can import ctypes")
endif()
