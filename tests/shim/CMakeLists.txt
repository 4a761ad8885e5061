add_subdirectory(programs)

find_package(Python3 REQUIRED)
execute_process(COMMAND ${Python3_EXECUTABLE} -c "import sys; print(sys.executable, end='')" OUTPUT_VARIABLE python)
if(NOT CUDATRACE_ASAN_RUNTIME)
  execute_process(COMMAND ${CMAKE_C_COMPILER} -print-file-name=libasan.so
                  OUTPUT_VARIABLE CUDATRACE_ASAN_RUNTIME OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()

add_executable(shim_test
  counter_test.cpp folder_test.cpp invisibility_test.cpp jobs_test.cpp loader_test.cpp network_test.cpp races_test.cpp
  routes_test.cpp run_test.cpp size_test.cpp survival_test.cpp)
target_link_libraries(shim_test PRIVATE analyzer test_support GTest::gtest_main)
target_compile_definitions(shim_test PRIVATE CUDATRACE_PYTHON="${python}" CUDATRACE_MPIRUN="${CUDATRACE_MPIRUN}"
  CUDATRACE_JEMALLOC="${CUDATRACE_JEMALLOC}" CUDATRACE_ASAN_RUNTIME="${CUDATRACE_ASAN_RUNTIME}"
  CUDATRACE_VALGRIND="${CUDATRACE_VALGRIND}")
add_dependencies(shim_test shim_programs shim cudatrace)

foreach(suite Counter Folder Invisibility Jobs Loader Network Routes Run Size Survival)
  add_test(NAME shim.${suite} COMMAND shim_test --gtest_filter=${suite}.*)
endforeach()
add_test(NAME shim.Races COMMAND shim_test --gtest_filter=Races.*)
