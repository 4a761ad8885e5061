add_executable(ending_native native.cpp)
target_compile_options(ending_native PRIVATE -g -O0)
target_link_libraries(ending_native PRIVATE scenario_driver)
shape_cuda_program(ending_native)
add_dependencies(ending_native fakes shim cudatrace)

add_pytest_suite(ending test_endings.py)
