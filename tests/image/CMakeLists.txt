set(out ${CMAKE_CURRENT_BINARY_DIR}/fixtures)
set(src ${CMAKE_CURRENT_SOURCE_DIR}/fixtures)
file(MAKE_DIRECTORY ${out})

# image_fixture(NAME FROM inputs... BY command...): runs `command inputs -o NAME` in the folder of fixtures.
function(image_fixture name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "" "FROM;BY")
  list(TRANSFORM arg_FROM PREPEND ${out}/ REGEX "^[^/]" OUTPUT_VARIABLE inputs)
  add_custom_command(OUTPUT ${out}/${name} COMMAND ${arg_BY} ${arg_FROM} -o ${name}
                     DEPENDS ${inputs} WORKING_DIRECTORY ${out} VERBATIM)
  set(fixtures ${fixtures} ${out}/${name} PARENT_SCOPE)
endfunction()

set(nvcc ${CUDATRACE_NVCC_COMMAND} -Xcompiler -fPIC)
set(sm90 -gencode arch=compute_90,code=sm_90)
set(sm90_and_ptx -gencode arch=compute_90,code=[sm_90,compute_90])
set(link ${CMAKE_CXX_COMPILER} -shared -Wl,--no-as-needed)

image_fixture(kernels.ptx FROM ${src}/kernels.cu BY ${nvcc} -arch=sm_90 -ptx)
image_fixture(kernels.cubin FROM kernels.ptx BY ${nvcc} -arch=sm_90a -cubin)
image_fixture(relocatable.cubin FROM ${src}/kernels.cu BY ${nvcc} -arch=sm_90 -rdc=true -cubin)
image_fixture(lz4.fatbin FROM ${src}/kernels.cu BY ${nvcc} -fatbin --compress-mode=speed -Xfatbin -compress-all
              -gencode arch=compute_80,code=[sm_86,compute_80])
image_fixture(zstd.fatbin FROM ${src}/kernels.cu BY ${nvcc} -fatbin --compress-mode=size
              -gencode arch=compute_90a,code=sm_90a -gencode arch=compute_100f,code=sm_100f)

# nvcc's link adds a fatbin without kernels, for its default GPU.
image_fixture(plain.o FROM ${src}/mesh.cu BY ${nvcc} ${sm90} -c)
image_fixture(default_link.o FROM plain.o BY ${nvcc} -dlink)
image_fixture(libplain.so FROM plain.o default_link.o BY ${link})

# Separable compilation: one healthy build, and three broken ones that link without a word.
image_fixture(mesh.o FROM ${src}/mesh.cu BY ${nvcc} ${sm90_and_ptx} -dc)
image_fixture(solver.o FROM ${src}/solver.cu BY ${nvcc} ${sm90_and_ptx} -dc)
image_fixture(solver_sm100.o FROM ${src}/solver.cu BY ${nvcc} -gencode arch=compute_100,code=sm_100 -dc)
image_fixture(libsolver_sm100.a FROM solver_sm100.o BY ${nvcc} -lib)
image_fixture(link_both.o FROM mesh.o solver.o BY ${nvcc} ${sm90} -dlink)
image_fixture(link_mesh.o FROM mesh.o BY ${nvcc} ${sm90} -dlink)
image_fixture(link_solver.o FROM solver.o BY ${nvcc} ${sm90} -dlink)
image_fixture(link_dropped.o FROM mesh.o libsolver_sm100.a BY ${nvcc} ${sm90} -dlink)
image_fixture(libhealthy.so FROM mesh.o solver.o link_both.o BY ${link})
image_fixture(link_sm100.o FROM solver_sm100.o BY ${nvcc} -gencode arch=compute_100,code=sm_100 -dlink)
image_fixture(libsm100.so FROM solver_sm100.o link_sm100.o BY ${link})
image_fixture(libomitted.so FROM mesh.o solver.o link_mesh.o BY ${link})
image_fixture(libdropped.so FROM mesh.o solver_sm100.o link_dropped.o BY ${link})
image_fixture(libtwice.so FROM link_solver.o libhealthy.so BY ${link})

# Files that need a library by the name that cuFFT has in CUDA 13.
image_fixture(libcufft.so.12 BY ${link} -Wl,-soname,libcufft.so.12 -xc /dev/null)
image_fixture(libplugin.so FROM libcufft.so.12 BY ${link})
image_fixture(libuses_fft.so FROM plain.o libcufft.so.12 BY ${link})
# Only a toolkit newer than the tests' own can make this one.
configure_file(${src}/concatenated.fatbin ${out} COPYONLY)
add_custom_target(image_fixtures DEPENDS ${fixtures})

add_executable(image_test compatibility_test.cpp files_test.cpp inspect_test.cpp readers_test.cpp)
target_link_libraries(image_test PRIVATE analyzer GTest::gtest_main)
target_compile_definitions(image_test PRIVATE IMAGE_FIXTURES="${out}" CUDATRACE_COMMAND="$<TARGET_FILE:cudatrace>")
add_dependencies(image_test image_fixtures cudatrace)
add_test(NAME image COMMAND image_test)

if(CUDATRACE_CUOBJDUMP AND CUDATRACE_PYTHONS)
  list(GET CUDATRACE_PYTHONS -1 python)
  add_test(NAME image_against_cuobjdump
           COMMAND ${python} ${PROJECT_SOURCE_DIR}/scripts/check_against_cuobjdump.py ${out}
                   --cudatrace $<TARGET_FILE:cudatrace> --cuobjdump ${CUDATRACE_CUOBJDUMP})
endif()
