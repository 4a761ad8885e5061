# Builds for CUDATRACE_ARCHITECTURE against glibc 2.17, with the conda-forge environments that scripts/release.sh fetches.
list(APPEND CMAKE_TRY_COMPILE_PLATFORM_VARIABLES CUDATRACE_ARCHITECTURE)
get_filename_component(environments ${CMAKE_CURRENT_LIST_DIR}/../../.deps REALPATH)
set(triple ${CUDATRACE_ARCHITECTURE}-conda-linux-gnu)
set(toolchain ${environments}/toolchain)
set(libraries ${toolchain})
if(CUDATRACE_ARCHITECTURE STREQUAL aarch64)
  set(toolchain ${environments}/toolchain-aarch64)
  set(libraries ${environments}/release-libraries-aarch64)
endif()
if(NOT CUDATRACE_ARCHITECTURE STREQUAL CMAKE_HOST_SYSTEM_PROCESSOR)
  set(CMAKE_SYSTEM_NAME Linux)
  set(CMAKE_SYSTEM_PROCESSOR ${CUDATRACE_ARCHITECTURE})
  set(CMAKE_CROSSCOMPILING_EMULATOR qemu-${CUDATRACE_ARCHITECTURE}-static -L ${toolchain}/${triple}/sysroot)
endif()

set(CUDATRACE_PORTABLE ON)
set(CMAKE_C_COMPILER ${toolchain}/bin/${triple}-gcc)
set(CMAKE_CXX_COMPILER ${toolchain}/bin/${triple}-g++)

# Nothing of the host may be found: it was built for the host's glibc.
set(CMAKE_FIND_ROOT_PATH ${libraries} ${toolchain} ${toolchain}/${triple}/sysroot)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} ${libraries}/lib/pkgconfig)
unset(ENV{PKG_CONFIG_PATH})

get_filename_component(repository ${CMAKE_CURRENT_LIST_DIR}/../.. ABSOLUTE)
set(CMAKE_C_FLAGS_INIT "-ffile-prefix-map=${repository}/= -ffile-prefix-map=${toolchain}/= -ffile-prefix-map=${libraries}/=")
# The <elf.h> of 2.17 predates these.
string(APPEND CMAKE_C_FLAGS_INIT " -DEM_CUDA=190 -DEM_AMDGPU=224")
# g++ 13 warns falsely inside fmt 9.
set(CMAKE_CXX_FLAGS_INIT "${CMAKE_C_FLAGS_INIT} -Wno-array-bounds -Wno-stringop-overflow")
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc -Wl,--as-needed,--gc-sections,--build-id,-z,relro,-z,now")
set(CMAKE_SHARED_LINKER_FLAGS_INIT "-Wl,--build-id")
# Started by name, the loader of glibc 2.17 takes a position-independent executable for a library: it runs the
# constructors twice and leaves `stdout` null.
string(APPEND CMAKE_EXE_LINKER_FLAGS_INIT " -no-pie")
