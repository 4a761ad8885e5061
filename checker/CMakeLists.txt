# The library that `run --check` loads beside the shim. It brings its own C++ runtime, which it keeps to itself.
file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(checker MODULE ${sources})
set_target_properties(checker PROPERTIES
  OUTPUT_NAME cudatrace-check LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/cudatrace SKIP_BUILD_RPATH ON
  CXX_VISIBILITY_PRESET hidden UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0 LINK_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/exports.map)
target_compile_definitions(checker PRIVATE CUDATRACE_SCAN_PTX="${CMAKE_CURRENT_SOURCE_DIR}/scan.ptx")
set_property(SOURCE ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/checker.dir/Unity/unity_0_cxx.cxx
  PROPERTY OBJECT_DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/scan.ptx)
# PyTorch's exceptions pass through it, and find no cleanup code that would need this runtime's unwinder.
target_compile_options(checker PRIVATE -O2 -fno-exceptions -fasynchronous-unwind-tables)
target_link_options(checker PRIVATE
  -static-libstdc++ -static-libgcc LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map LINKER:--gc-sections
  LINKER:-z,defs LINKER:-z,now LINKER:-z,nodelete)
target_link_libraries(checker PRIVATE dl pthread)
add_dependencies(shim checker)
install(TARGETS checker LIBRARY DESTINATION lib/cudatrace)
