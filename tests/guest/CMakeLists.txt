add_executable(launcher launcher.c)
add_executable(static_launcher launcher.c)
target_link_options(static_launcher PRIVATE -static)

# Its loader has the name of musl's, and is a link to glibc's that the test makes.
add_executable(musl_launcher launcher.c)
target_link_options(musl_launcher PRIVATE LINKER:--dynamic-linker=./ld-musl-x86_64.so.1)

add_executable(linked_compilers linked_compilers.c)
target_include_directories(linked_compilers SYSTEM PRIVATE ${CUDATRACE_CUDA_INCLUDE})
# NVRTC opens its library of built-ins by name, and only an RPATH serves a library's search too.
target_link_options(linked_compilers PRIVATE LINKER:--disable-new-dtags)
target_link_libraries(linked_compilers PRIVATE
  ${CUDATRACE_CUDA_LIB}/libnvrtc.so.13 ${CUDATRACE_CUDA_LIB}/libnvJitLink.so.13)

add_executable(unknown_python unknown_python.c)
target_link_libraries(unknown_python PRIVATE dl)
set_target_properties(unknown_python PROPERTIES ENABLE_EXPORTS ON)

set_target_properties(launcher static_launcher musl_launcher linked_compilers unknown_python PROPERTIES
  RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

list(JOIN CUDATRACE_PYTHONS ":" pythons)
add_executable(guest_test compilers_test.cpp launchers_test.cpp python_test.cpp)
target_link_libraries(guest_test PRIVATE analyzer test_support GTest::gtest_main)
target_compile_definitions(guest_test PRIVATE
  CUDATRACE_PYTHONS="${pythons}" CUDATRACE_NVCC="${CUDATRACE_TARGET_NVCC}" CUDATRACE_CUDA_LIB="${CUDATRACE_CUDA_LIB}"
  CUDATRACE_HOST_COMPILER="${CMAKE_CXX_COMPILER}" CUDATRACE_GUEST_SOURCES="${CMAKE_CURRENT_SOURCE_DIR}")
add_dependencies(guest_test launcher static_launcher musl_launcher linked_compilers unknown_python fakes shim cudatrace)

foreach(suite Compilers Launchers Python)
  add_test(NAME guest.${suite} COMMAND guest_test --gtest_filter=*${suite}*.*)
endforeach()
