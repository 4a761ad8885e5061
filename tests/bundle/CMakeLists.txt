find_package(Python3 REQUIRED)

add_executable(bundle_test redaction_test.cpp bundle_test.cpp messages_test.cpp leaks_test.cpp)
target_link_libraries(bundle_test PRIVATE story test_support GTest::gtest_main)
target_compile_definitions(bundle_test PRIVATE PYTHON="${Python3_EXECUTABLE}" SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
foreach(packing IN ITEMS speed size)
  add_device_code(bundle_test lineinfo_${packing}.fatbin ../scenarios/device/scale.cu -fatbin -lineinfo
    -compress-mode=${packing} -Xfatbin=-compress-all -gencode "arch=compute_90,code=[sm_90,compute_90]")
endforeach()
add_dependencies(bundle_test cudatrace shim scenario_healthy scenario_state)
add_test(NAME bundle COMMAND bundle_test)

add_test(NAME bundle.scenarios
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_bundles.py ${PROJECT_BINARY_DIR})
