# The shim's core under qemu-user, where a native build's command and GoogleTest executables read the traces. A script takes
# the place of fake_gpu, so the suites run unchanged.
if(NOT CUDATRACE_NATIVE_BUILD)
  return()
endif()
find_program(qemu qemu-aarch64-static REQUIRED)
configure_file(fake_gpu.sh.in ${PROJECT_BINARY_DIR}/fake/fake_gpu @ONLY FILE_PERMISSIONS OWNER_READ OWNER_WRITE OWNER_EXECUTE)
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
file(CREATE_LINK ${CUDATRACE_NATIVE_BUILD}/bin/cudatrace ${PROJECT_BINARY_DIR}/bin/cudatrace SYMBOLIC)
cmake_language(DEFER DIRECTORY ${PROJECT_SOURCE_DIR} CALL set_target_properties cudatrace fake_gpu PROPERTIES SUFFIX .aarch64)

# The emulator enforces the shim's landing pads only if the file is marked. Debian 12's start files, outlined atomics and
# pthread_atfork have none, so the first two are left out and the last is called directly.
target_compile_options(shim PRIVATE -mno-outline-atomics -fplt)
target_link_options(shim PRIVATE -nostartfiles LINKER:-z,force-bti,--defsym,__dso_handle=cudatrace_stubs)

set(families checks copy counter marks runtime)
list(TRANSFORM families PREPEND scenario_ OUTPUT_VARIABLE scenario_programs)
add_custom_target(emulated_programs)
add_dependencies(emulated_programs shim shim_programs crash_native static_runtime fake_cupti ${scenario_programs})

function(add_emulated_test name)
  add_test(NAME emulated.${name} COMMAND ${ARGN})
  set_property(TEST emulated.${name} PROPERTY ENVIRONMENT
    BUILD=${PROJECT_BINARY_DIR} PYTHONDONTWRITEBYTECODE=1 EMULATED_PYTHON=${CMAKE_SYSROOT}/usr/bin/python3)
endfunction()

file(STRINGS not_emulated.txt left_out REGEX "^[A-Z]")
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS not_emulated.txt)
list(JOIN left_out ":" left_out)

function(add_emulated_gtest executable suite)
  add_emulated_test(${suite} ${CUDATRACE_NATIVE_BUILD}/bin/${executable} --gtest_filter=${suite}.*-${left_out})
endfunction()

foreach(suite Counter Invisibility Loader Routes Survival)
  add_emulated_gtest(shim_test ${suite})
endforeach()
add_emulated_gtest(cupti_test Cupti)
add_emulated_test(processor ${CUDATRACE_PYTEST} ${CMAKE_CURRENT_SOURCE_DIR}/test_emulated.py)
add_emulated_test(scenarios ${Python3_EXECUTABLE} ${PROJECT_SOURCE_DIR}/tests/gpu/run_scenarios.py ${PROJECT_BINARY_DIR}
  --fake --every 4 ${families})
