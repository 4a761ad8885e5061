# For the programs that tests run under the shim.

# Runs nvcc on `source`. Further arguments are its flags.
function(compile_with_nvcc output source)
  get_filename_component(source ${source} ABSOLUTE)
  get_filename_component(name ${output} NAME)
  set(depfile ${CMAKE_CURRENT_BINARY_DIR}/${name}.d)
  add_custom_command(OUTPUT ${output} DEPENDS ${source} DEPFILE ${depfile} VERBATIM
    COMMAND ${CUDATRACE_NVCC_COMMAND} -I${PROJECT_SOURCE_DIR} -MD -MF ${depfile} ${ARGN} ${source} -o ${output})
endfunction()

# add_device_code(scenario_NAME old.cubin device/scale.cu -cubin -arch=sm_80) builds what fixture("old.cubin") reads.
function(add_device_code target name source)
  compile_with_nvcc(${PROJECT_BINARY_DIR}/scenarios/${name} ${source} ${ARGN})
  target_sources(${target} PRIVATE ${PROJECT_BINARY_DIR}/scenarios/${name})
endfunction()

# Compiles a .cu file into `target`, which must link a cudart; for sm_90, unless the further flags name architectures.
# Cudart 11 and 12 need -Xcompiler=-D__NV_LEGACY_LAUNCH.
function(add_cuda_source target source)
  get_filename_component(name ${source} NAME)
  set(object ${CMAKE_CURRENT_BINARY_DIR}/${target}.${name}.o)
  if(NOT ARGN MATCHES "-arch|-gencode")
    set(architecture -gencode arch=compute_90,code=sm_90)
  endif()
  compile_with_nvcc(${object} ${source} -c -g -std=c++20 -Xcompiler -fPIC ${architecture} ${ARGN})
  target_sources(${target} PRIVATE ${object})
  set_target_properties(${target} PROPERTIES LINKER_LANGUAGE CXX)
endfunction()

# With no run path, LD_LIBRARY_PATH or the system decides whether the program gets the fakes or the real libraries.
function(shape_cuda_program target)
  set_target_properties(${target} PROPERTIES SKIP_BUILD_RPATH ON UNITY_BUILD OFF)
  target_compile_options(${target} PRIVATE -g -O0)
  # An old driver lacks functions that other parts of the program call.
  target_link_options(${target} PRIVATE LINKER:-z,lazy)
  add_dependencies(${target} fakes)
endfunction()
