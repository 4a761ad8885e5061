# Builds for aarch64 with Debian's compiler and libraries. release.py checks that the result needs no glibc after 2.35.
include(${CMAKE_CURRENT_LIST_DIR}/../../cmake/arch/cross_aarch64.cmake)

set(CUDATRACE_PORTABLE ON)
set(CUDATRACE_NEWER_GLIBC_SOURCES ${CMAKE_CURRENT_LIST_DIR}/arc4random.c)
set(CUDATRACE_ARCHIVE_NEEDS libnettle.so.8)

get_filename_component(repository ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)
set(CMAKE_C_FLAGS_INIT "-ffile-prefix-map=${repository}/= -ffile-prefix-map=${sysroot}/=")
set(CMAKE_CXX_FLAGS_INIT ${CMAKE_C_FLAGS_INIT})
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--as-needed,--gc-sections,--build-id,-z,relro,-z,now")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-Wl,--build-id")
set(CMAKE_MODULE_LINKER_FLAGS_INIT "-Wl,--build-id")
