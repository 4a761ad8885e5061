add_executable(render_test samples.cpp text_test.cpp formats_test.cpp catalogue_test.cpp command_test.cpp)
target_link_libraries(render_test PRIVATE analyzer command_line GTest::gtest_main)
target_compile_definitions(render_test PRIVATE
  CUDATRACE="$<TARGET_FILE:cudatrace>" DOCS="${PROJECT_SOURCE_DIR}/docs" CUDA_INCLUDE="${CUDATRACE_CUDA_INCLUDE}"
  CUDART11="${CUDATRACE_CUDART11}" CHROMIUM="${CUDATRACE_CHROMIUM}")
add_dependencies(render_test cudatrace)
add_test(NAME render COMMAND render_test)
