# Each NAME.cpp here is the libFuzzer target fuzz_NAME. docs/inspect.md shows how to run one.
if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  message(FATAL_ERROR "CUDATRACE_FUZZ needs clang: configure with -DCMAKE_CXX_COMPILER=clang++")
endif()
find_package(fmt REQUIRED)
pkg_check_modules(FUZZED_LIBS REQUIRED IMPORTED_TARGET libelf libzstd liblz4 libxxhash libarchive)

# An instrumented copy of the layers that parse a stranger's bytes.
file(GLOB readers CONFIGURE_DEPENDS ../analyzer/support/*.cpp ../analyzer/image/*.cpp)
add_library(fuzzed_readers STATIC ${readers})
set_target_properties(fuzzed_readers PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_compile_options(fuzzed_readers PUBLIC -O1 -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all)
target_compile_definitions(fuzzed_readers PUBLIC _GLIBCXX_ASSERTIONS)
target_link_options(fuzzed_readers PUBLIC -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzzed_readers PUBLIC fmt::fmt PkgConfig::FUZZED_LIBS ${CMAKE_DL_LIBS})

add_custom_target(fuzzers)
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
foreach(source IN LISTS sources)
  get_filename_component(name ${source} NAME_WE)
  add_executable(fuzz_${name} ${source})
  target_link_libraries(fuzz_${name} PRIVATE fuzzed_readers)
  add_dependencies(fuzzers fuzz_${name})
endforeach()
