# What the shim's tests run. All of it goes to BUILD/programs, under the target shim_programs.
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/plugins)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
add_custom_target(shim_programs)

# add_test_program(NAME EXECUTABLE|SHARED SOURCES ... [FLAGS ...] [LINK ...])
function(add_test_program name kind)
  cmake_parse_arguments(PARSE_ARGV 2 arg "" "" "SOURCES;FLAGS;LINK")
  if(kind STREQUAL EXECUTABLE)
    add_executable(${name} ${arg_SOURCES})
  else()
    add_library(${name} SHARED ${arg_SOURCES})
  endif()
  shape_cuda_program(${name})
  target_compile_options(${name} PRIVATE ${arg_FLAGS})
  target_link_libraries(${name} PRIVATE ${arg_LINK} ${CMAKE_DL_LIBS} pthread)
  add_dependencies(shim_programs ${name})
endfunction()

add_test_program(workload EXECUTABLE SOURCES calls.cpp callers.cpp counted.cpp lifetimes.cpp loading.cpp storage.cpp volume.cpp
  LINK scenario_driver -pie)
set_target_properties(workload PROPERTIES ENABLE_EXPORTS ON UNITY_BUILD ON)
set_source_files_properties(callers.cpp PROPERTIES COMPILE_OPTIONS "-O2;-fno-stack-clash-protection")

add_test_program(first_layer SHARED SOURCES plugin.c FLAGS -DLAYER=1)
add_test_program(second_layer SHARED SOURCES plugin.c FLAGS -DLAYER=10)
add_test_program(self_lookup SHARED SOURCES plugin.c FLAGS -DSELF_LOOKUP)
add_test_program(own_variable SHARED SOURCES plugin.c FLAGS -DOWN_VARIABLE)
add_test_program(own_function SHARED SOURCES plugin.c FLAGS -DOWN_FUNCTION)
add_test_program(launcher1 SHARED SOURCES plugin.c FLAGS -DLINKED_TO_DRIVER=1 LINK fake_driver)
add_test_program(launcher2 SHARED SOURCES plugin.c FLAGS -DLINKED_TO_DRIVER=2 LINK fake_driver)
add_test_program(starts_thread SHARED SOURCES plugin.c FLAGS -DSTARTS_THREAD LINK fake_driver)
add_test_program(slow_python SHARED SOURCES plugin.c FLAGS -DSLOW_PYTHON)
add_test_program(resolver_looks_up SHARED SOURCES plugin.c FLAGS -DRESOLVER_LOOKS_UP LINK -Wl,-z,now,-z,relro)
add_test_program(monitor SHARED SOURCES plugin.c FLAGS -DMONITOR)
add_test_program(nvidia-ml SHARED SOURCES plugin.c FLAGS -DMONITOR)
add_test_program(nccl-probe SHARED SOURCES plugin.c FLAGS -DPROBES LINK fake_driver)
add_test_program(own_probe SHARED SOURCES plugin.c FLAGS -DPROBES LINK fake_driver)
add_test_program(optional_driver SHARED SOURCES plugin.c FLAGS -DOPTIONAL_DRIVER)
add_test_program(needs_new_driver SHARED SOURCES plugin.c FLAGS -DNEEDS_NEW_DRIVER LINK fake_driver -Wl,-z,lazy)
add_test_program(needs_new_driver_now EXECUTABLE SOURCES plugin.c nothing.c FLAGS -DNEEDS_NEW_DRIVER
  LINK fake_driver -Wl,-z,now)
add_test_program(needs_new_runtime SHARED SOURCES plugin.c FLAGS -DNEEDS_NEW_RUNTIME
  LINK ${CUDATRACE_CUDA_LIB}/libcudart.so.13)
add_test_program(unwinding SHARED SOURCES unwinding_plugin.cpp LINK fake_driver)
add_test_program(loader_probe EXECUTABLE SOURCES loader_probe.c
  LINK first_layer second_layer)
target_link_options(loader_probe PRIVATE -pie LINKER:--no-as-needed,--enable-new-dtags)
set_target_properties(loader_probe PROPERTIES SKIP_BUILD_RPATH OFF BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH $ORIGIN/plugins)

# An RPATH wins over the LD_LIBRARY_PATH that names the fake runtimes.
set(CUDATRACE_CUDART13 ${CUDATRACE_CUDA_LIB}/libcudart.so.13)
foreach(major 11 12 13)
  if(CUDATRACE_CUDART${major})
    get_filename_component(folder ${CUDATRACE_CUDART${major}} DIRECTORY)
    add_test_program(real_runtime${major} SHARED SOURCES plugin.c FLAGS -DLINKED_TO_RUNTIME=${major}
      LINK -Wl,--disable-new-dtags,-rpath,${folder} ${CUDATRACE_CUDART${major}})
  endif()
endforeach()

add_test_program(by_value EXECUTABLE SOURCES by_value.c
  LINK cuda_headers -Wl,--disable-new-dtags,-rpath,${CUDATRACE_CUDA_LIB} ${CUDATRACE_CUDART13})

add_custom_command(OUTPUT driver_functions.inc DEPENDS list_driver_functions.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DCOMPILER=${CMAKE_C_COMPILER} -DHEADER=${CUDATRACE_CUDA_INCLUDE}/cuda.h
          -DOUTPUT=driver_functions.inc -P ${CMAKE_CURRENT_SOURCE_DIR}/list_driver_functions.cmake)
add_test_program(refusing_driver SHARED SOURCES refusing_driver.c echo_driver.c driver_functions.inc
  LINK cuda_headers -Wl,-Bsymbolic)
set_target_properties(refusing_driver PROPERTIES OUTPUT_NAME cuda SUFFIX .so.1
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/refusing)
target_include_directories(refusing_driver PUBLIC ${CMAKE_CURRENT_BINARY_DIR})
add_test_program(every_function EXECUTABLE SOURCES every_function.c FLAGS -Wno-deprecated-declarations
  LINK refusing_driver cuda_headers)

add_test_program(nesting_runtime SHARED SOURCES nesting.c FLAGS -DRUNTIME
  LINK fake_driver -Wl,--default-symver)
set_target_properties(nesting_runtime PROPERTIES OUTPUT_NAME cudart SOVERSION 13
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/programs/nesting_runtime)
add_test_program(nesting EXECUTABLE SOURCES nesting.c
  LINK nesting_runtime fake_driver -Wl,--disable-new-dtags,-rpath,${PROJECT_BINARY_DIR}/programs/nesting_runtime)

add_test_program(plain_nvcc EXECUTABLE LINK ${CUDATRACE_CUDA_LIB}/libcudart_static.a rt)
add_cuda_source(plain_nvcc plain_nvcc.cu)
add_test_program(on_cudart12 EXECUTABLE LINK fake_cudart_12)
add_cuda_source(on_cudart12 plain_nvcc.cu -Xcompiler=-D__NV_LEGACY_LAUNCH)

add_test_program(with_asan EXECUTABLE SOURCES nothing.c FLAGS -fsanitize=address LINK -fsanitize=address)
add_test_program(linked_statically EXECUTABLE SOURCES nothing.c LINK -static)

add_test_program(workload_tsan EXECUTABLE SOURCES lifetimes.cpp FLAGS -fsanitize=thread
  LINK scenario_driver -fsanitize=thread)
add_dependencies(workload_tsan shim_tsan)
