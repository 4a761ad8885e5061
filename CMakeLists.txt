cmake_minimum_required(VERSION 3.22)
project(cudatrace VERSION 0.1.0 LANGUAGES C CXX ASM)

option(CUDATRACE_TESTS "Build the test suite" OFF)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
string(REPLACE -O3 -O2 CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
# The build tree has the layout of an install, so the command finds the shim the same way in both.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)

add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wshadow;-Wno-missing-field-initializers>")
include_directories(${PROJECT_SOURCE_DIR})

find_package(PkgConfig REQUIRED)
include(cmake/Sanitize.cmake)
include(cmake/PrivateUnwind.cmake)

add_subdirectory(shim)
add_subdirectory(analyzer)
install(FILES LICENSE DESTINATION share/doc/cudatrace)
if(CUDATRACE_TESTS)
  enable_testing()
  add_subdirectory(tests)
endif()
include(cmake/CompileTime.cmake)
