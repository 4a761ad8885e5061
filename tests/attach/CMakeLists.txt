set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(attach_plugin MODULE plugin.c)
add_library(attach_cuda_plugin MODULE cuda_plugin.c)
target_link_libraries(attach_cuda_plugin PRIVATE fake_driver)

add_executable(attach_churn churn.c)
add_executable(attach_waits waits.c)
add_executable(attach_confine confine.c)
add_executable(attach_frames frames.c)
add_executable(attach_static_waits waits.c)
target_compile_definitions(attach_static_waits PRIVATE NO_LOADER)
target_link_options(attach_static_waits PRIVATE -static)
add_executable(attach_static_runtime mistakes.c)
set_target_properties(attach_static_runtime PROPERTIES LINKER_LANGUAGE CXX)
target_link_libraries(attach_static_runtime PRIVATE fake_cudart_static_13)
add_executable(attach_shared_runtime mistakes.c)
target_link_libraries(attach_shared_runtime PRIVATE fake_cudart_13)

# A shim that needs a version of glibc that no system has, through a stand-in for libc that it is only linked to.
file(CONFIGURE OUTPUT future.map CONTENT "GLIBC_9.9 { global: *; };\n")
add_library(attach_future_libc SHARED plugin.c)
set_target_properties(attach_future_libc PROPERTIES NO_SONAME ON)
target_compile_definitions(attach_future_libc PRIVATE AS_FUTURE_LIBC)
target_link_options(attach_future_libc PRIVATE
  -nostdlib LINKER:-soname,libc.so.6,--version-script=${CMAKE_CURRENT_BINARY_DIR}/future.map)
add_library(attach_future_shim MODULE plugin.c)
target_compile_definitions(attach_future_shim PRIVATE AS_FUTURE_SHIM)
target_link_libraries(attach_future_shim PRIVATE $<TARGET_FILE:attach_future_libc> -nostdlib)
add_dependencies(attach_future_shim attach_future_libc)

set(programs attach_churn attach_confine attach_frames attach_waits attach_static_waits attach_static_runtime attach_shared_runtime)
foreach(target IN LISTS programs ITEMS attach_cuda_plugin)
  shape_cuda_program(${target})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} pthread)
endforeach()
target_compile_options(attach_frames PRIVATE -O2 -fno-omit-frame-pointer)
add_custom_target(attach_programs)
add_dependencies(attach_programs ${programs} attach_plugin attach_cuda_plugin attach_future_shim)

if(CUDATRACE_GO)
  set(go_program ${CMAKE_CURRENT_BINARY_DIR}/attach_go)
  add_custom_command(OUTPUT ${go_program} DEPENDS waits.go
    COMMAND ${CMAKE_COMMAND} -E env GOCACHE=${CMAKE_CURRENT_BINARY_DIR}/go-cache CGO_ENABLED=1 CC=${CMAKE_C_COMPILER}
            ${CUDATRACE_GO} build -o ${go_program} ${CMAKE_CURRENT_SOURCE_DIR}/waits.go)
  add_custom_target(attach_go_program ALL DEPENDS ${go_program})
  add_dependencies(attach_programs attach_go_program)
endif()

add_executable(attach_tests seccomp_test.cpp tracee_test.cpp)
target_link_libraries(attach_tests PRIVATE analyzer GTest::gtest_main)
add_test(NAME attach.units COMMAND attach_tests)

foreach(suite harm refusals recording seccomp stacks)
  add_pytest_suite(attach.${suite} test_${suite}.py)
endforeach()
