# The interface target `analyzer_libraries`: the outside libraries that the analyzer links.

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(ANALYZER_LIBS REQUIRED IMPORTED_TARGET libelf libdw libzstd liblz4)
find_path(CUDATRACE_XXHASH_INCLUDE xxhash.h REQUIRED)

add_library(analyzer_libraries INTERFACE)
target_include_directories(analyzer_libraries SYSTEM INTERFACE ${CUDATRACE_XXHASH_INCLUDE})
target_link_libraries(analyzer_libraries INTERFACE
  nlohmann_json::nlohmann_json PkgConfig::ANALYZER_LIBS Threads::Threads ${CMAKE_DL_LIBS})

if(CUDATRACE_PORTABLE)
  # The shared libarchive needs OpenSSL, libxml2 and ICU for formats that are never read; the shared fmt needs libstdc++.
  find_library(CUDATRACE_STATIC_ARCHIVE libarchive.a REQUIRED)
  add_library(no_encryption STATIC ${PROJECT_SOURCE_DIR}/scripts/packaging/no_encryption.c)
  foreach(codec z bz2 lzma zstd lz4)
    find_library(CUDATRACE_CODEC_${codec} ${codec} REQUIRED)
    target_link_libraries(no_encryption INTERFACE ${CUDATRACE_CODEC_${codec}})
  endforeach()
  target_link_libraries(analyzer_libraries INTERFACE fmt::fmt-header-only ${CUDATRACE_STATIC_ARCHIVE} no_encryption)
else()
  pkg_check_modules(ARCHIVE REQUIRED IMPORTED_TARGET libarchive)
  target_link_libraries(analyzer_libraries INTERFACE fmt::fmt PkgConfig::ARCHIVE)
endif()
