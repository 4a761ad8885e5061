find_package(Python3 REQUIRED)

add_executable(share_test redaction_test.cpp bundle_test.cpp archives_test.cpp reading_test.cpp)
target_link_libraries(share_test PRIVATE story test_support GTest::gtest_main)
target_compile_definitions(share_test PRIVATE DOCS="${PROJECT_SOURCE_DIR}/docs" PYTHON="${Python3_EXECUTABLE}"
  DUCKDB_PYTHON="${CUDATRACE_DUCKDB_PYTHON}")
foreach(packing IN ITEMS speed size)
  add_device_code(share_test lineinfo_${packing}.fatbin ../scenarios/device/scale.cu -fatbin -lineinfo
    -compress-mode=${packing} -Xfatbin=-compress-all -gencode "arch=compute_90,code=[sm_90,compute_90]")
endforeach()
target_compile_definitions(share_test PRIVATE SOURCE_FOLDER="${PROJECT_SOURCE_DIR}")
add_dependencies(share_test cudatrace shim scenario_healthy scenario_state)
add_test(NAME share COMMAND share_test)

# A sanitized bundle takes seconds, so that build checks a sample.
set(every 1)
if(CUDATRACE_SANITIZE)
  set(every 12)
endif()
add_test(NAME share.scenarios
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/check_bundles.py ${PROJECT_BINARY_DIR}
          --every ${every})
