# Each families/NAME.cpp (driver API) or NAME.cu (shared cudart 13) becomes BUILD/scenarios/bin/NAME, the target
# scenario_NAME and the test scenarios.NAME. A families/NAME.cmake beside it may add fixtures to that target.
set(folder ${PROJECT_BINARY_DIR}/scenarios)
set(CMAKE_UNITY_BUILD OFF)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
find_package(Python3 REQUIRED)
file(MAKE_DIRECTORY ${folder})

add_library(scenario_main STATIC main.cpp)
target_compile_options(scenario_main PRIVATE -g -O0)

# Stored plain, so that drivers from before zstd can load it.
add_library(scenario_driver STATIC driver.cpp)
add_device_code(scenario_driver kernels.fatbin device/kernels.cu -fatbin --no-compress
  -gencode arch=compute_90,code=sm_90 -gencode arch=compute_75,code=compute_75)
set_source_files_properties(driver.cpp PROPERTIES OBJECT_DEPENDS ${folder}/kernels.fatbin
  COMPILE_DEFINITIONS KERNELS_FATBIN="${folder}/kernels.fatbin")
target_compile_options(scenario_driver PRIVATE -g -O0)
target_link_libraries(scenario_driver PUBLIC scenario_main fake_driver ${CMAKE_DL_LIBS} pthread)

add_custom_target(scenarios)
file(GLOB families CONFIGURE_DEPENDS families/*.cpp families/*.cu)
file(GLOB extras CONFIGURE_DEPENDS families/*.cmake)
foreach(source IN LISTS families)
  get_filename_component(family ${source} NAME_WE)
  set(target scenario_${family})
  add_executable(${target})
  if(source MATCHES "\\.cu$")
    add_cuda_source(${target} ${source})
    target_link_libraries(${target} PRIVATE scenario_main fake_cudart_13)
  else()
    target_sources(${target} PRIVATE ${source})
    target_link_libraries(${target} PRIVATE scenario_driver)
  endif()
  shape_cuda_program(${target})
  set_target_properties(${target} PROPERTIES OUTPUT_NAME ${family} RUNTIME_OUTPUT_DIRECTORY ${folder}/bin)
  add_dependencies(scenarios ${target})
  add_test(NAME scenarios.${family}
    COMMAND Python3::Interpreter ${PROJECT_SOURCE_DIR}/tests/gpu/run_scenarios.py ${PROJECT_BINARY_DIR} --fake ${family})
endforeach()
foreach(extra IN LISTS extras)
  include(${extra})
endforeach()
