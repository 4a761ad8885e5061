add_device_code(scenario_code ampere.fatbin device/scale.cu -fatbin --compress-mode=size
  -gencode arch=compute_80,code=sm_80 -gencode arch=compute_86,code=sm_86)
add_device_code(scenario_code hopper.cubin device/scale.cu -cubin -arch=sm_90)

# device/plugin.cu, whole and in parts. Every runtime takes the older way of launching.
set(parts ${CMAKE_CURRENT_BINARY_DIR}/plugin)
set(for_plugin -Xcompiler=-fPIC,-D__NV_LEGACY_LAUNCH)
set(hopper -gencode arch=compute_90,code=sm_90)
compile_with_nvcc(${parts}_turing.o device/plugin.cu -c ${for_plugin} -gencode arch=compute_75,code=sm_75)
compile_with_nvcc(${parts}_caller.o device/plugin.cu -dc ${for_plugin} ${hopper} -DWITHOUT_KERNEL)
compile_with_nvcc(${parts}_kernel.o device/plugin.cu -dc ${for_plugin} ${hopper} -DWITHOUT_CALLER)

# The device link of those parts, as ${parts}_NAME.o.
function(link_plugin_parts name architecture)
  list(TRANSFORM ARGN PREPEND ${parts}_)
  add_custom_command(OUTPUT ${parts}_${name}.o DEPENDS ${ARGN} VERBATIM
    COMMAND ${CUDATRACE_NVCC_COMMAND} -dlink -cudadevrt none -w ${for_plugin}
            -arch=${architecture} ${ARGN} -o ${parts}_${name}.o)
endfunction()
link_plugin_parts(link_both sm_90 caller.o kernel.o)
link_plugin_parts(link_caller sm_90 caller.o)
link_plugin_parts(link_kernel sm_90 kernel.o)
link_plugin_parts(link_turing sm_75 caller.o kernel.o)

# Several plugins share each object, so one target makes them all first.
set(objects turing.o link_both.o link_caller.o link_kernel.o link_turing.o)
list(TRANSFORM objects PREPEND ${parts}_)
add_custom_target(plugin_objects DEPENDS ${objects})

function(add_plugin name runtime)
  list(TRANSFORM ARGN PREPEND ${parts}_)
  add_library(plugin_${name} SHARED ${ARGN})
  target_link_libraries(plugin_${name} PRIVATE ${runtime})
  set_target_properties(plugin_${name} PROPERTIES LINKER_LANGUAGE CXX OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON
    LIBRARY_OUTPUT_DIRECTORY ${folder})
  add_dependencies(plugin_${name} plugin_objects)
  add_dependencies(scenario_code plugin_${name})
endfunction()
add_plugin(turing_11 fake_cudart_11 turing.o)
add_plugin(turing_12 fake_cudart_12 turing.o)
add_plugin(turing_13 fake_cudart_13 turing.o)
add_plugin(turing_static_11 fake_cudart_static_11 turing.o)
add_plugin(linked fake_cudart_13 caller.o kernel.o link_both.o)
add_plugin(linked_for_turing fake_cudart_13 caller.o kernel.o link_turing.o)
# The host link of the second succeeds only because the first exports the kernel's registration.
add_plugin(kernel_alone fake_cudart_11 kernel.o link_kernel.o)
add_plugin(half_linked fake_cudart_11 caller.o kernel.o link_caller.o)
target_link_options(plugin_half_linked PRIVATE LINKER:-Bsymbolic)
