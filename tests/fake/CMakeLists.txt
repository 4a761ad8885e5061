# Everything goes to BUILD/fake, where fake_gpu finds it. docs/contributing.md describes the parts.
set(fakes ${PROJECT_BINARY_DIR}/fake)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_UNITY_BUILD OFF)
find_package(Python3 REQUIRED)
pkg_check_modules(FAKE_LIBS REQUIRED IMPORTED_TARGET libzstd liblz4)

add_library(cuda_headers INTERFACE)
target_include_directories(cuda_headers SYSTEM INTERFACE ${CUDATRACE_CUDA_INCLUDE})

add_library(fake_setup STATIC setup.cpp)

# Like NVIDIA's libraries, a fake binds to itself and brings no C++ runtime into the process.
function(shape_fake target name soversion folder version_script)
  set_target_properties(${target} PROPERTIES PREFIX "" OUTPUT_NAME ${name} SUFFIX .so.${soversion}
    LIBRARY_OUTPUT_DIRECTORY ${fakes}/${folder} LINK_DEPENDS ${version_script})
  target_link_options(${target} PRIVATE -static-libstdc++ -static-libgcc
    LINKER:-Bsymbolic,-z,defs,-z,nodelete,--version-script=${version_script})
  target_link_libraries(${target} PRIVATE ${CMAKE_DL_LIBS} pthread)
  add_dependencies(fakes ${target})
endfunction()

# The driver versions at which functions that the shim cares about appeared.
set(generations 10020 11030 11040 12000 12040 12090 13000)
string(REPLACE ";" "," generation_list "${generations}")
add_executable(fake_gpu fake_gpu.cpp)
target_link_libraries(fake_gpu PRIVATE fake_setup)
target_compile_definitions(fake_gpu PRIVATE FAKE_GENERATIONS=${generation_list})
set_target_properties(fake_gpu PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${fakes})

add_library(fake_host MODULE host_preload.c)
set_target_properties(fake_host PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${fakes})

add_custom_target(fakes)
add_dependencies(fakes fake_gpu fake_host)

file(GLOB driver_sources CONFIGURE_DEPENDS driver/*.cpp)
list(TRANSFORM generations APPEND .map OUTPUT_VARIABLE driver_maps)
add_custom_command(OUTPUT entry_points.inc ${driver_maps} DEPENDS driver/generate_exports.py ${driver_sources} VERBATIM
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/driver/generate_exports.py
          ${CUDATRACE_CUDA_INCLUDE} ${CMAKE_CURRENT_SOURCE_DIR}/driver ${CMAKE_CURRENT_BINARY_DIR} ${generations})
add_library(fake_driver_objects OBJECT ${driver_sources} ${CMAKE_CURRENT_BINARY_DIR}/entry_points.inc)
set_target_properties(fake_driver_objects PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
target_include_directories(fake_driver_objects PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(fake_driver_objects PUBLIC cuda_headers fake_setup PkgConfig::FAKE_LIBS)
foreach(generation IN LISTS generations)
  add_library(fake_driver_${generation} SHARED)
  target_link_libraries(fake_driver_${generation} PRIVATE fake_driver_objects INTERFACE cuda_headers)
  shape_fake(fake_driver_${generation} libcuda 1 ${generation} ${CMAKE_CURRENT_BINARY_DIR}/${generation}.map)
endforeach()
add_library(fake_driver ALIAS fake_driver_13000)

file(CONFIGURE OUTPUT nvml.map CONTENT "{ global: nvml*; local: *; };\n")
add_library(fake_nvml SHARED nvml.cpp)
target_link_libraries(fake_nvml PRIVATE fake_setup)
shape_fake(fake_nvml libnvidia-ml 1 nvml ${CMAKE_CURRENT_BINARY_DIR}/nvml.map)

# Makes fake_cudart_MAJOR and fake_cudart_static_MAJOR.
function(add_fake_cudart major soversion version)
  set(archive fake_cudart_static_${major})
  add_library(${archive} STATIC runtime/runtime.cpp runtime/kernels.cpp runtime/streams.cpp)
  set_target_properties(${archive} PROPERTIES UNITY_BUILD ON)
  target_compile_definitions(${archive} PRIVATE FAKE_CUDART_VERSION=${version})
  target_link_libraries(${archive} PUBLIC cuda_headers ${CMAKE_DL_LIBS} pthread)
  target_link_options(${archive} INTERFACE LINKER:--exclude-libs,lib${archive}.a)

  file(CONFIGURE OUTPUT cudart${major}.map CONTENT "libcudart.so.${soversion} { global: cuda*; __cuda*; local: *; };\n")
  add_library(fake_cudart_${major} SHARED $<TARGET_OBJECTS:${archive}>)
  set_target_properties(fake_cudart_${major} PROPERTIES LINKER_LANGUAGE CXX)
  target_link_libraries(fake_cudart_${major} INTERFACE cuda_headers)
  shape_fake(fake_cudart_${major} libcudart ${soversion} cudart ${CMAKE_CURRENT_BINARY_DIR}/cudart${major}.map)
endfunction()

add_fake_cudart(11 11.0 11080)
add_fake_cudart(12 12 12060)
add_fake_cudart(13 13 13000)
