set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})

add_library(fake_nccl SHARED fake_nccl.c)
set_target_properties(fake_nccl PROPERTIES OUTPUT_NAME nccl SOVERSION 2)
target_link_libraries(fake_nccl PRIVATE fake_driver)
target_compile_options(fake_nccl PRIVATE -Wno-unused-parameter)
shape_cuda_program(fake_nccl)

add_executable(linked_rank rank.c)
target_link_libraries(linked_rank PRIVATE fake_nccl fake_driver)
target_link_options(linked_rank PRIVATE LINKER:-rpath,${CMAKE_CURRENT_BINARY_DIR})
shape_cuda_program(linked_rank)

add_library(late_clock MODULE late_clock.c)

add_custom_target(rank_programs)
add_dependencies(rank_programs linked_rank late_clock shim cudatrace)

add_pytest_suite(ranks test_ranks.py)
