add_executable(loading_host host.c)
target_link_libraries(loading_host PRIVATE ${CMAKE_DL_LIBS})
add_dependencies(loading_host fakes shim cudatrace)

add_pytest_suite(loading test_loading.py CC=${CMAKE_C_COMPILER} ONNXRUNTIME=${CUDATRACE_ONNXRUNTIME})

set(cubin ${CMAKE_CURRENT_BINARY_DIR}/empty.cubin)
add_custom_command(OUTPUT ${cubin} VERBATIM COMMAND ${CUDATRACE_NVCC} -arch=sm_90 -cubin -x cu /dev/null -o ${cubin})
add_executable(loading_test rules_test.cpp ${cubin})
target_compile_definitions(loading_test PRIVATE CUBIN="${cubin}")
target_link_libraries(loading_test PRIVATE story test_support GTest::gtest_main)
add_test(NAME loading_rules COMMAND loading_test)
