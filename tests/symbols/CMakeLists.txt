# One small library in the forms in which users have theirs.
function(add_call_sites name)
  add_library(${name} MODULE call_sites.cpp)
  set_target_properties(${name} PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_compile_options(${name} PRIVATE -g -O1 -fno-optimize-sibling-calls)
  target_link_options(${name} PRIVATE ${ARGN})
endfunction()
add_call_sites(call_sites -Wl,--build-id)
add_call_sites(call_sites_no_id -Wl,--build-id=none)
add_custom_command(TARGET call_sites POST_BUILD
  COMMAND ${CMAKE_OBJCOPY} --strip-all libcall_sites.so stripped.so
  COMMAND ${CMAKE_OBJCOPY} --only-keep-debug --compress-debug-sections libcall_sites.so call_sites.debug
  COMMAND ${CMAKE_OBJCOPY} --remove-section .debug_aranges libcall_sites.so no_aranges.so)

add_custom_command(OUTPUT launches.o DEPENDS launches.cu
  COMMAND ${CUDATRACE_NVCC_COMMAND} -g -Xcompiler -fPIC -c ${CMAKE_CURRENT_SOURCE_DIR}/launches.cu -o launches.o)

add_executable(symbols_test symbolizer_test.cpp names_test.cpp roles_test.cpp launches.o)
target_link_libraries(symbols_test PRIVATE analyzer GTest::gtest_main ${CMAKE_DL_LIBS})
target_link_options(symbols_test PRIVATE -Wl,--build-id)
target_compile_definitions(symbols_test PRIVATE FIXTURES="${CMAKE_CURRENT_BINARY_DIR}")
add_dependencies(symbols_test call_sites call_sites_no_id)
add_test(NAME symbols COMMAND symbols_test)
